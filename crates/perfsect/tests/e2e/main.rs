//! The real binary, real compilers and a real farm. Test machines are noisy, so nothing here
//! asserts a time: slowdowns are planted in a printed cost, an exact metric, or a huge effect.

mod access;
mod browser;
mod builds;
mod cargo;
mod ci;
mod command_lines;
mod commits;
mod compile_time;
mod dashboard;
mod debuglocs;
mod durability;
mod environment;
mod errors;
mod farm;
mod generated;
mod history;
mod hosts;
mod levels;
mod measuring;
mod namespaces;
mod network;
mod pages;
mod passes;
mod processes;
mod project;
mod pushes;
mod receiver;
mod replay;
mod repositories;
mod results;
mod slurm;
mod tasks;
mod watch;
mod wording;
