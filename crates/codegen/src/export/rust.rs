//! The Rust target: a `no_std` crate, with a copy of the runtime for the elementary functions.

use askama::Template;

use super::labels::Labels;
use super::listing::{Helper, Listing};
use super::self_test::SelfTest;
use super::syntax::Language;
use super::{ExportContext, GENERATED_MARKER, GeneratedCode, GeneratedFile};

#[derive(Template)]
#[template(path = "lib.rs.txt")]
struct LibraryTemplate<'a> {
    labels: &'a Labels,
    listing: &'a Listing,
    self_test: &'a SelfTest,
}

pub(super) fn generate(context: &ExportContext) -> GeneratedCode {
    let labels = Labels::new(&context.controller.metadata, context.prefix);
    let listing = Listing::new(context.controller, Language::Rust);
    let library =
        LibraryTemplate { labels: &labels, listing: &listing, self_test: &context.self_test };
    let runtime_dependency = r#"trimtab-runtime = { path = "runtime" }"#;
    let mut files = vec![
        GeneratedFile::new("Cargo.toml", format_manifest(context.prefix, runtime_dependency)),
        GeneratedFile::from_template("src/lib.rs", &library),
        GeneratedFile::new(
            "runtime/Cargo.toml",
            format_manifest("trimtab-runtime", r#"libm = "0.2""#),
        ),
    ];
    files.extend(trimtab_runtime::SOURCE_FILES.iter().map(|(path, text)| {
        let text = format!("// {GENERATED_MARKER}, as a copy.\n{text}");
        GeneratedFile::new(format!("runtime/src/{path}"), text)
    }));
    GeneratedCode { files, footprint: Some(listing.footprint) }
}

fn format_manifest(package_name: &str, dependency: &str) -> String {
    let version = env!("CARGO_PKG_VERSION");
    format!(
        "# {GENERATED_MARKER}. Each export replaces it.\n\
         [package]\nname = \"{package_name}\"\nversion = \"{version}\"\nedition = \"2024\"\n\n\
         [dependencies]\n{dependency}\n"
    )
}
