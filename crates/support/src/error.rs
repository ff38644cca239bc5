//! The error type of the library.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use miette::{Diagnostic, NamedSource, SourceSpan};

/// The help text for a scenario whose measurements do not determine its state.
pub const STATE_NOT_MEASURED_HELP: &str =
    "measure every state, or give the others a `from` formula in the measurements";

/// The result of anything that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed.
#[derive(Debug, thiserror::Error, Diagnostic)]
pub enum Error {
    /// A mistake at a known location in a scenario.
    #[error(transparent)]
    #[diagnostic(transparent)]
    Scenario(Box<Located>),
    /// Any other bad input.
    #[error("{message}")]
    Input {
        /// The cause.
        message: String,
        /// What to do about it.
        #[help]
        help: String,
    },
    /// The input was valid, but a computation failed.
    #[error("{message}")]
    Failed {
        /// The cause.
        message: String,
        /// What to try.
        #[help]
        help: String,
    },
    /// An output could not be written.
    #[error("cannot write {}", path.display())]
    Write {
        /// The file or directory.
        path: PathBuf,
        /// The cause.
        source: io::Error,
    },
    /// The caller's code failed, such as an external simulator.
    #[error(transparent)]
    Outside(Box<dyn std::error::Error + Send + Sync>),
    /// The [`Monitor`](crate::Monitor) asked to stop, and the work so far is in checkpoints.
    #[error("interrupted")]
    #[diagnostic(help("nothing is lost: the same command resumes from here"))]
    Interrupted,
}

/// A message with the source text that it is about.
#[derive(Debug, thiserror::Error, Diagnostic)]
#[error("{message}")]
pub struct Located {
    message: String,
    #[help]
    help: String,
    #[source_code]
    text: NamedSource<String>,
    #[label]
    span: Option<SourceSpan>,
}

/// A position in a scenario file.
#[derive(Clone, Debug)]
pub struct Location {
    /// The file's name.
    pub file_name: String,
    /// The file's content.
    pub text: String,
    /// The line number, from 1.
    pub line: usize,
    /// The bytes of `text` to quote; `None` to quote nothing.
    pub span: Option<Range<usize>>,
    /// The name of the file that includes this one, if any.
    pub included_by: Option<String>,
}

impl Location {
    /// An [`Error::Scenario`] that points here.
    pub fn into_error(self, message: impl Into<String>, help: impl Into<String>) -> Error {
        let mut help = help.into();
        if let Some(parent) = &self.included_by {
            help += &format!("; the cause may be in {parent}, which includes this");
        }
        Error::Scenario(Box::new(Located {
            message: format!("{}, line {}: {:.400}", self.file_name, self.line, message.into()),
            help,
            text: NamedSource::new(self.file_name, self.text),
            span: self.span.map(SourceSpan::from),
        }))
    }
}

impl Error {
    /// Whether the fault lies in the input.
    pub fn is_bad_input(&self) -> bool {
        matches!(self, Self::Scenario(_) | Self::Input { .. })
    }

    /// An [`Error::Input`].
    pub fn input(message: impl Into<String>, help: impl Into<String>) -> Self {
        Self::Input { message: message.into(), help: help.into() }
    }

    /// A function that converts an I/O error on `path` to an [`Error::Write`].
    pub fn map_write_error(path: &Path) -> impl Fn(io::Error) -> Self {
        |source| Self::Write { path: path.to_owned(), source }
    }
}
