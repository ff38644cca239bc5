//! The loop of `trimtab serve`.

use std::io::{BufRead, Write};

use trimtab_data::json_lines::{Request, Response, read_line};
use trimtab_runtime::Status;
use trimtab_support::terminal::replace_control_characters;
use trimtab_support::{Error, Result};

use crate::controller::Controller;

impl Controller {
    /// Writes one JSON line to `output` for each JSON line of `input`, until `input` ends.
    ///
    /// `{"y":[…]}` steps the controller and gives `{"u":[…],"status":"…"}`; `null` in `y` is a lost
    /// reading. `{"reset":true}` resets it. An invalid request gets a response with the status `error`,
    /// and leaves the controller's state unchanged.
    ///
    /// # Errors
    /// At the end of `input`, if any request was invalid. Immediately, if a line exceeds 1 MiB, or if
    /// reading or writing fails.
    pub fn serve(&mut self, input: &mut dyn BufRead, output: &mut dyn Write) -> Result<()> {
        let measurements = self.description().measurements.iter();
        let names: Vec<_> = measurements.map(|signal| signal.name.as_str()).collect();
        let layout = format!("`y` is [{}]", names.join(", "));
        let mut line = Vec::new();
        let mut first_error = None;
        for line_number in 1_u64.. {
            let build_error = |cause: &str| build_request_error(line_number, cause, &layout);
            read_line(input, &mut line).map_err(|cause| build_error(&cause))?;
            if line.is_empty() {
                break;
            }
            if line.trim_ascii().is_empty() {
                continue;
            }
            let response = handle_request(self, &line).unwrap_or_else(|cause| {
                first_error.get_or_insert_with(|| build_error(&cause));
                let error = Some(format!("{cause}; {layout}"));
                Response { u: None, status: "error".to_owned(), error }
            });
            response
                .write_line(output)
                .map_err(Error::map_write_error("to standard output".as_ref()))?;
        }
        first_error.map_or(Ok(()), Err)
    }
}

fn handle_request(controller: &mut Controller, line: &[u8]) -> Result<Response, String> {
    match Request::parse(line)? {
        Request::Step(y) => {
            let y = controller.round_measurements(y);
            let (u, status) = controller.step(&y).map_err(|error| error.to_string())?;
            Ok(Response { u: Some(u.to_vec()), status: status.to_string(), error: None })
        }
        Request::Reset => {
            controller.reset();
            Ok(Response { u: None, status: Status::OK.to_string(), error: None })
        }
    }
}

fn build_request_error(line_number: u64, cause: &str, layout: &str) -> Error {
    let help = format!(
        r#"send {{"y":[…]}} or {{"reset":true}}; {layout:.400}, with null for a lost reading"#
    );
    Error::input(format!("line {line_number}: {cause}"), replace_control_characters(&help))
}
