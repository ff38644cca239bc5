//! The `trimtab` command: parses its arguments, calls the library, and prints the result.
//!
//! Results go to standard output; progress, notes and errors go to standard error.

mod arguments;
mod commands;
mod interrupt;
mod output;
mod progress;
pub mod tables;

use std::ffi::OsString;
use std::io::{self, Write};
use std::sync::Arc;

use clap::Parser;
use commands::CommandLine;
pub use interrupt::CHECKPOINT_TIMEOUT;
use trimtab::{Cluster, Error, Result};

const EXIT_SUCCESS: u8 = 0;
const EXIT_FAILURE: u8 = 1;
const EXIT_BAD_INPUT: u8 = 2;

/// Connects to the cluster at an address.
pub type ClusterConnector<'a> = &'a dyn Fn(&str) -> Result<Arc<dyn Cluster>>;

/// Executes a command line, whose first argument is the program's name. Returns the exit code.
pub fn main(arguments: Vec<OsString>, connect: ClusterConnector) -> u8 {
    let command_line = CommandLine::parse_from(arguments);
    match command_line.execute(connect).and_then(|text| output::write_stdout(&text)) {
        Ok(()) => EXIT_SUCCESS,
        // The reader closed the pipe, as `head` does.
        Err(Error::Write { source, .. }) if source.kind() == io::ErrorKind::BrokenPipe => {
            EXIT_SUCCESS
        }
        Err(error) => {
            let exit_code = get_exit_code(&error);
            print_error(error);
            exit_code
        }
    }
}

fn get_exit_code(error: &Error) -> u8 {
    match error {
        Error::Interrupted => interrupt::EXIT_CODE,
        _ if error.is_bad_input() => EXIT_BAD_INPUT,
        _ => EXIT_FAILURE,
    }
}

fn print_error(error: Error) {
    // Without wrapping, paths stay on one line and messages can be searched for.
    miette::set_hook(Box::new(|_| {
        Box::new(miette::MietteHandlerOpts::new().wrap_lines(false).build())
    }))
    .ok();
    write!(io::stderr(), "{:?}", miette::Report::new(error)).ok();
}
