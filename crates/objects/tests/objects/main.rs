//! Tests against real compilers and linkers. A missing tool is a failure.

mod audit;
mod damage;
mod files;
mod groups;
mod layout;
mod lua;
mod mixing;
mod subject;
mod tools;
mod turns;
