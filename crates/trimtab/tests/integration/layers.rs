//! The modules of a layered crate may use only the layers below them.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

/// For each layered crate, its layers from the lowest to the highest.
const LAYERS: [(&str, &[&str]); 3] = [
    (
        "trimtab",
        &[
            "html",
            "controller",
            "deploy",
            "job",
            "env",
            "study",
            "tools",
            "synthesis",
            "pipeline",
            "outside",
        ],
    ),
    ("sim", &["model", "uncertainty", "controller", "rollout", "env"]),
    ("learn", &["error", "nn", "rl"]),
];

fn list_rust_files(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { list_rust_files(&path) } else { vec![path] }).collect()
}

/// The identifiers and the other characters of `source`, without white space and comments.
fn tokenise(source: &str) -> Vec<&str> {
    let is_identifier = |character: char| character.is_alphanumeric() || character == '_';
    let mut tokens = Vec::new();
    for line in source.lines() {
        let mut rest = line.split("//").next().unwrap().trim();
        while let Some(first) = rest.chars().next() {
            let length =
                rest.find(|c| !is_identifier(c)).unwrap_or(rest.len()).max(first.len_utf8());
            tokens.push(&rest[..length]);
            rest = rest[length..].trim_start();
        }
    }
    tokens
}

/// The paths of the `use` tree or the path at the start of `tokens`, which are consumed.
fn parse_paths<'a>(tokens: &mut &[&'a str]) -> Vec<Vec<&'a str>> {
    let first = tokens.split_off_first().unwrap();
    if *first == "{" {
        let mut paths = Vec::new();
        while tokens[0] != "}" {
            paths.extend(parse_paths(tokens));
            *tokens =
                &tokens[tokens.iter().position(|token| [",", "}"].contains(token)).unwrap()..];
            *tokens = tokens.strip_prefix(&[","]).unwrap_or(tokens);
        }
        tokens.split_off_first();
        return paths;
    }
    let Some(rest) = tokens.strip_prefix(&[":", ":"]) else { return vec![vec![first]] };
    *tokens = rest;
    parse_paths(tokens).into_iter().map(|path| [vec![*first], path].concat()).collect()
}

/// All paths in `source` that follow the tokens `prefix`.
fn find_paths<'a>(source: &'a str, prefix: &[&str]) -> Vec<Vec<&'a str>> {
    let tokens = tokenise(source);
    let starts =
        (0..tokens.len()).filter_map(|index| tokens[index..].strip_prefix(prefix).map(|_| index));
    starts.flat_map(|index| parse_paths(&mut &tokens[index + prefix.len()..])).collect()
}

/// Each use of a higher layer in the crate `name`, as `file: item`.
fn find_upward_uses(name: &str, layers: &[&str]) -> Vec<String> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("../{name}/src"));
    let get_rank = |module: &str| layers.iter().position(|layer| *layer == module);
    // `crate::Name` belongs to the layer that the crate's root re-exports it from.
    let root_source = fs::read_to_string(root.join("lib.rs")).unwrap();
    let exports = find_paths(&root_source, &["use"]);
    let export_ranks: HashMap<_, _> =
        exports.iter().filter_map(|path| Some((*path.last()?, get_rank(path[0])?))).collect();

    let mut violations = Vec::new();
    for file in list_rust_files(&root).into_iter().filter(|file| *file != root.join("lib.rs")) {
        let relative = file.strip_prefix(&root).unwrap().with_extension("");
        let module = relative.iter().next().unwrap().to_str().unwrap();
        let rank =
            get_rank(module).unwrap_or_else(|| panic!("`{module}` is not a layer of {name}"));
        let source = fs::read_to_string(&file).unwrap();
        for path in find_paths(&source, &["crate", ":", ":"]) {
            if get_rank(path[0]).or(export_ranks.get(path[0]).copied()) > Some(rank) {
                violations.push(format!("{}: {}", relative.display(), path.join("::")));
            }
        }
    }
    violations
}

#[test]
fn no_module_uses_a_higher_layer() {
    for (name, layers) in LAYERS {
        assert_eq!(find_upward_uses(name, layers), [""; 0], "in the crate {name}");
    }
}

#[test]
fn reversed_layers_are_reported_through_paths_and_re_exports() {
    let reversed = ["env", "rollout", "controller", "uncertainty", "model"];
    let violations = find_upward_uses("sim", &reversed);
    for expected in ["env/training: rollout::episodes::Episodes", "controller/builder: Problem"] {
        assert!(violations.iter().any(|violation| violation == expected), "{expected}");
    }
}
