//! The `trimtab` executable that Cargo installs. Unlike the Python package's, it has no Ray client.

use std::process::ExitCode;

use trimtab::Error;

fn main() -> ExitCode {
    let reject_cluster = |_address: &str| {
        Err(Error::input(
            "this `trimtab` executable cannot connect to a Ray cluster",
            "use the executable that the Python package installs, with its `ray` extra",
        ))
    };
    trimtab_cli::main(std::env::args_os().collect(), &reject_cluster).into()
}
