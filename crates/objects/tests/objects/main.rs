//! Tests against real compilers and linkers. A missing tool is a failure.

mod files;
mod layout;
mod tools;
