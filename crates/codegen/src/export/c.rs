//! The C target: a header and a source file in C99, which need no library.

use std::cell::RefCell;

use askama::Template;
use trimtab_graph::{Primitive, Traced};

use super::labels::Labels;
use super::listing::{Helper, Listing};
use super::self_test::SelfTest;
use super::syntax::Language;
use super::{ExportContext, GENERATED_MARKER, GeneratedCode, GeneratedFile};

#[derive(Template)]
#[template(path = "controller.h", escape = "none")]
struct HeaderTemplate<'a> {
    labels: &'a Labels,
    listing: &'a Listing,
    /// A hash of the code, by which the source file detects a header from another export.
    code_hash: u32,
}

#[derive(Template)]
#[template(path = "controller.c", escape = "none")]
struct SourceTemplate<'a> {
    labels: &'a Labels,
    listing: &'a Listing,
    code_hash: u32,
    self_test: &'a SelfTest,
    helper_definitions: String,
}

pub(super) fn generate(context: &ExportContext) -> GeneratedCode {
    let labels = &Labels::new(&context.controller.metadata, context.prefix);
    let listing = &Listing::new(context.controller, Language::C);
    let code_hash = crc32fast::hash(listing.code.as_bytes());
    let helpers = listing.helpers.iter();
    let helper_definitions =
        helpers.map(|(helper, in_loop)| define_helper(*helper, *in_loop)).collect();
    let header = HeaderTemplate { labels, listing, code_hash };
    let source = SourceTemplate {
        labels,
        listing,
        code_hash,
        self_test: &context.self_test,
        helper_definitions,
    };
    let files = vec![
        GeneratedFile::from_template(format!("{}.h", context.prefix), &header),
        GeneratedFile::from_template(format!("{}.c", context.prefix), &source),
    ];
    GeneratedCode { files, footprint: Some(listing.footprint) }
}

/// Collects the statements of a traced function of `a` and `b`.
struct Tracer {
    /// The C expression of each traced value, by identifier: a parameter, a literal or a temporary.
    values: Vec<String>,
    statements: Vec<String>,
}

impl Tracer {
    fn record(&mut self, op: Primitive, arguments: &[usize]) -> usize {
        let operands: Vec<_> = arguments.iter().map(|id| self.values[*id].as_str()).collect();
        let expression = format_primitive(op, &operands);
        if arguments.is_empty() {
            self.values.push(expression);
        } else {
            let temporary = format!("t{}", self.statements.len());
            self.statements.push(format!("    const float {temporary} = {expression};\n"));
            self.values.push(temporary);
        }
        self.values.len() - 1
    }
}

/// The C definition of `helper`, traced from the runtime's implementation so that both round alike.
fn define_helper(helper: Helper, in_loop: bool) -> String {
    let parameter_names = vec!["a".to_owned(), "b".to_owned()];
    let tracer = RefCell::new(Tracer { values: parameter_names, statements: Vec::new() });
    let record = |op: Primitive, arguments: &[usize]| tracer.borrow_mut().record(op, arguments);
    let [a, b] = [0, 1].map(|id| [Traced { record: &record, id }]);
    let ([result], parameters) = match helper {
        Helper::Unary(op) => (op.apply(a), "float a"),
        Helper::Binary(op) => (op.apply(a, b), "float a, float b"),
    };
    let Tracer { values, statements } = &*tracer.borrow();
    // A compiler vectorises a loop only if the function that it calls is inlined.
    let specifier = if in_loop || statements.len() == 1 { "INLINE" } else { "static" };
    format!(
        "{specifier} float {}({parameters}) {{\n{}    return {};\n}}\n\n",
        helper.get_function_name(),
        statements.concat(),
        values[result.id]
    )
}

fn format_primitive(op: Primitive, operands: &[&str]) -> String {
    let format_infix = |operator: &str| format!("{} {operator} {}", operands[0], operands[1]);
    let format_call = |function: &str| format!("{function}({})", operands[0]);
    let format_select = |comparison: &str| {
        Language::C.format_conditional(&format_infix(comparison), operands[2], operands[3])
    };
    match op {
        Primitive::Literal(value) => Language::C.format_float(value),
        Primitive::Add => format_infix("+"),
        Primitive::Sub => format_infix("-"),
        Primitive::Mul => format_infix("*"),
        Primitive::Div => format_infix("/"),
        Primitive::Neg => format_call("-"),
        Primitive::Abs => format_call("magnitude"),
        Primitive::Sqrt => format_call("square_root"),
        Primitive::Floor => format_call("round_down"),
        Primitive::PowerOfTwo => format_call("power_of_two"),
        Primitive::Exponent => format_call("binary_exponent"),
        Primitive::IfLess => format_select("<"),
        Primitive::IfAtMost => format_select("<="),
    }
}
