//! Generates `docs/scenario.schema.json` from the structs in [`schema`](crate::schema).
//!
//! This module is compiled only for tests, so that users do not build `schemars`. After a change to a key, run
//! `UPDATE_SCHEMA=1 cargo test -p trimtab-scenario --lib`.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::marker::PhantomData;

use schemars::generate::SchemaSettings;
use schemars::transform::{RecursiveTransform, Transform};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::Error as ValueError;
use serde::de::{DeserializeOwned, IntoDeserializer};
use serde_json::Value;

use crate::{Scenario, schema};

/// The definitions that keep their `required` keys. Any other table may be completed by an included file.
const COMPLETE_TABLES: [&str; 2] = ["Fault", "Gust"];

/// Defines a type that only stands for a schema, in `schemars(with = "…")`.
macro_rules! define_schema {
    ($name:ident, $build:expr) => {
        pub(crate) struct $name;

        impl JsonSchema for $name {
            fn schema_name() -> Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(generator: &mut SchemaGenerator) -> Schema {
                let build: fn(&mut SchemaGenerator) -> Schema = $build;
                build(generator)
            }
        }
    };
}

define_schema!(Formula, |_| json_schema!({"type": ["number", "string"]}));
define_schema!(Vector, |generator| json_schema!({
    "type": ["number", "string", "array"],
    "items": generator.subschema_for::<Formula>(),
}));
define_schema!(Range, |generator| json_schema!({
    "type": ["number", "string", "array"],
    "items": generator.subschema_for::<Formula>(),
    "minItems": 2,
    "maxItems": 2,
}));
define_schema!(OuterLoopName, |_| json_schema!({"enum": ["trained", "lqr"]}));
// The registry of controller kinds is open, so the built-in names are only examples.
define_schema!(ControllerName, |_| json_schema!({
    "type": "string",
    "examples": [
        "policy", "gpc", "fixed-gain", "integrator", "l1", "mrac", "indirect", "randomized-parameters",
        "meta-parameters", "randomized", "meta", "ac-rl", "adaptive", "oracle",
    ],
}));

/// A table whose keys are the user's names.
pub(crate) type Map<T> = BTreeMap<String, T>;
pub(crate) type Matrix = Vec<Vec<Formula>>;

/// A value that matches `A` or `B`.
pub(crate) struct Either<A, B>(PhantomData<(A, B)>);

impl<A: JsonSchema, B: JsonSchema> JsonSchema for Either<A, B> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("{}Or{}", A::schema_name(), B::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [generator.subschema_for::<A>(), generator.subschema_for::<B>()]})
    }
}

/// The names that the enum `T` of another crate is deserialised from.
pub(crate) struct Choice<T>(PhantomData<T>);

impl<T: DeserializeOwned> JsonSchema for Choice<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        std::any::type_name::<T>().into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        // The error for an unknown variant quotes that name, and then every name that the reader accepts.
        let error: ValueError =
            T::deserialize("?".into_deserializer()).err().expect("`?` is no variant");
        let message = error.to_string();
        let names: Vec<_> = message.split('`').skip(3).step_by(2).collect();
        json_schema!({"enum": names})
    }
}

fn generate_schema() -> Value {
    let mut settings = SchemaSettings::draft07();
    // The default transforms would wrap each `$ref` that has a description in an `allOf`.
    settings.transforms.clear();
    let mut schema = settings.into_generator().into_root_schema_for::<schema::File>();
    // Serde's defaults only mark a key as absent.
    RecursiveTransform(|schema: &mut Schema| drop(schema.remove("default"))).transform(&mut schema);
    schema.remove("required");
    let mut schema = schema.to_value();
    for (name, definition) in schema["definitions"].as_object_mut().unwrap() {
        if !COMPLETE_TABLES.contains(&name.as_str()) {
            definition.as_object_mut().unwrap().shift_remove("required");
        }
    }
    schema
}

#[test]
fn stored_schema_equals_the_generated_schema() {
    let generated = generate_schema();
    if std::env::var("UPDATE_SCHEMA").is_ok_and(|value| value == "1") {
        let directory = concat!(env!("CARGO_MANIFEST_DIR"), "/", env!("TRIMTAB_ASSET_ROOT"));
        std::fs::write(
            format!("{directory}/docs/scenario.schema.json"),
            format!("{generated:#}\n"),
        )
        .unwrap();
        return;
    }
    let stored: Value = serde_json::from_str(Scenario::SCHEMA).unwrap();
    assert!(
        stored == generated,
        "docs/scenario.schema.json is stale: rerun this test with UPDATE_SCHEMA=1"
    );
}

#[test]
fn every_table_is_closed_and_every_key_is_described() {
    let schema = generate_schema();
    let definitions = schema["definitions"].as_object().unwrap().values();
    for table in definitions.chain([&schema]) {
        let Some(properties) = table["properties"].as_object() else { continue };
        assert_eq!(table["additionalProperties"], false, "{table}");
        for (key, property) in properties {
            assert!(property["description"].is_string(), "`{key}` has no doc comment");
        }
    }
}

#[test]
fn fault_requires_its_effectiveness_but_not_its_onset_time() {
    assert_eq!(generate_schema()["definitions"]["Fault"]["required"], serde_json::json!(["to"]));
}
