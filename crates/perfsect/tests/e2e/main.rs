//! The real binary, real compilers and a real farm. Test machines are noisy, so nothing here
//! asserts a time: slowdowns are planted in a printed cost, an exact metric, or a huge effect.

mod access;
mod browser;
mod builds;
mod commits;
mod compile_time;
mod debuglocs;
mod durability;
mod errors;
mod farm;
mod hosts;
mod levels;
mod measuring;
mod namespaces;
mod network;
mod pages;
mod passes;
mod processes;
mod project;
mod replay;
mod slurm;
mod tasks;
