//! The requests and responses of `trimtab serve`, one JSON object in each line.

use std::io::{self, BufRead, Read, Write};

use serde::{Deserialize, Serialize};

const MAX_LINE_BYTES: u64 = 1 << 20;

/// A request to a controller.
#[derive(Debug, PartialEq)]
pub enum Request {
    /// Take a step with these measurements, in which a lost reading is NaN.
    Step(Vec<f64>),
    /// Return to the initial state.
    Reset,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RequestFields {
    /// The measurements; `None` is a lost reading.
    y: Option<Vec<Option<f64>>>,
    #[serde(default)]
    reset: bool,
}

impl Request {
    /// Parses `{"y":[…]}` or `{"reset":true}`.
    ///
    /// # Errors
    /// The reason why `line` is neither.
    pub fn parse(line: &[u8]) -> Result<Self, String> {
        // serde would also read the fields from a JSON array.
        if !line.trim_ascii_start().starts_with(b"{") {
            return Err("the line is not a JSON object".to_owned());
        }
        match serde_json::from_slice(line).map_err(|error| format!("{:.200}", error.to_string()))? {
            RequestFields { y: Some(y), reset: false } => {
                Ok(Self::Step(y.into_iter().map(|reading| reading.unwrap_or(f64::NAN)).collect()))
            }
            RequestFields { y: None, reset: true } => Ok(Self::Reset),
            _ => Err("a request must have either `y` or `reset`".to_owned()),
        }
    }
}

/// A controller's response to a [`Request`].
#[derive(Serialize)]
pub struct Response {
    /// The inputs, after a step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub u: Option<Vec<f32>>,
    /// The controller's status, or `error`.
    pub status: String,
    /// Why the request was invalid.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl Response {
    /// Writes the response as one line, and flushes `output`.
    ///
    /// # Errors
    /// Those of `output`.
    pub fn write_line(&self, output: &mut dyn Write) -> io::Result<()> {
        let line = serde_json::to_string(self).expect("a response is serialisable") + "\n";
        output.write_all(line.as_bytes()).and_then(|()| output.flush())
    }
}

/// Replaces `line` by the next line of `input`. It is empty at the end of `input`.
///
/// # Errors
/// If reading fails, or the line exceeds 1 MiB.
pub fn read_line(input: &mut dyn BufRead, line: &mut Vec<u8>) -> Result<(), String> {
    line.clear();
    match input.take(MAX_LINE_BYTES).read_until(b'\n', line) {
        Ok(byte_count) if (byte_count as u64) < MAX_LINE_BYTES => Ok(()),
        Ok(_) => Err("the line exceeds the limit of 1 MiB".to_owned()),
        Err(error) => Err(error.to_string()),
    }
}
