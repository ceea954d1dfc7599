//! Finds misspelt fields and wrong types by an OpenAPI schema, where no API server can be asked for a dry run.
//!
//! A JSON Schema validator would not do: to Kubernetes a field that `properties` lacks is an error and a null is none,
//! and a message must not quote a value.

use serde_json::Value;

use crate::mask::ENCRYPTED_STAND_IN;
use crate::object::Object;
use crate::text;

/// How much a field's name has to resemble a known one for that to be suggested.
const SIMILAR: f64 = 0.85;
/// Their published schemas say `object` or `string`, but they take any JSON.
const UNTYPED: [&str; 6] = [
    ".FieldsV1",
    ".JSON",
    ".JSONSchemaPropsOrArray",
    ".JSONSchemaPropsOrBool",
    ".JSONSchemaPropsOrStringArray",
    ".RawExtension",
];

/// What is wrong with `object`, each as a field and a cause. `schema` is in `document`, where its references lead.
pub fn violations(object: &Value, schema: &Value, document: &Value) -> Vec<String> {
    let mut check = Check { document, found: Vec::new() };
    check.value(object, schema, "");
    check.found
}

struct Check<'a> {
    document: &'a Value,
    found: Vec<String>,
}

fn has_type(value: &Value, wanted: &str) -> bool {
    match wanted {
        "object" => value.is_object(),
        "array" => value.is_array(),
        "string" => value.is_string(),
        "boolean" => value.is_boolean(),
        "number" => value.is_number(),
        "integer" => value.as_f64().is_some_and(|number| number.fract() == 0.0),
        _ => true,
    }
}

fn in_words(type_: &str) -> &'static str {
    match type_ {
        "object" => "a map",
        "array" => "a list",
        "string" => "a string",
        "boolean" => "true or false",
        "integer" => "a whole number",
        _ => "a number",
    }
}

/// A variable that is not filled in, or a value that is not decrypted, may turn out to have any type.
fn is_unresolved(value: &Value) -> bool {
    value.as_str().is_some_and(|text| {
        let is_variable = text.starts_with("${") && text.ends_with('}') && text.contains("vars");
        is_variable || text.starts_with(ENCRYPTED_STAND_IN)
    })
}

impl<'a> Check<'a> {
    fn value(&mut self, value: &Value, schema: &'a Value, path: &str) {
        // OpenAPI wraps a reference in `allOf` where the field has a description of its own.
        let name = schema["$ref"].as_str().or(schema["allOf"][0]["$ref"].as_str()).unwrap_or_default();
        if value.is_null() || is_unresolved(value) || UNTYPED.iter().any(|end| name.ends_with(end)) {
            return;
        }
        let schema = name.strip_prefix('#').map_or(schema, |at| self.document.pointer(at).unwrap_or(&Value::Null));
        let types = match schema["type"].as_str() {
            _ if name.ends_with(".Quantity") => vec!["number", "string"],
            _ if schema["x-kubernetes-int-or-string"] == true => vec!["integer", "string"],
            Some(type_) => vec![type_],
            None => schema.list("/oneOf").iter().map(|one| one.text("/type")).collect(),
        };
        if !types.is_empty() && !types.iter().any(|type_| has_type(value, type_)) {
            let wanted = Vec::from_iter(types.iter().map(|type_| in_words(type_))).join(" or ");
            let is_unquoted = types == ["string"] && (value.is_number() || value.is_boolean());
            let advice = if is_unquoted { "; put it in quotes" } else { "" };
            self.found.push(format!("{path} must be {wanted}{advice}"));
            return;
        }
        for (index, item) in value.as_array().into_iter().flatten().enumerate() {
            self.value(item, &schema["items"], &format!("{path}[{index}]"));
        }
        for (name, field) in value.as_object().into_iter().flatten() {
            self.field((name, field), schema, path);
        }
    }

    fn field(&mut self, (name, value): (&str, &Value), schema: &'a Value, parent: &str) {
        let path = format!("{parent}{}{}", if parent.is_empty() { "" } else { "." }, text::line(name, 100));
        let is_resource = parent.is_empty() || schema["x-kubernetes-embedded-resource"] == true;
        let others = &schema["additionalProperties"];
        let known = schema["properties"].as_object();
        match known.and_then(|known| known.get(name)) {
            // A CRD may restrict the name, and does not list the rest of the metadata.
            Some(own) if is_resource && name == "metadata" && own.get("$ref").or(own.get("allOf")).is_none() => {}
            Some(own) => self.value(value, own, &path),
            None if is_resource && matches!(name, "apiVersion" | "kind" | "metadata") => {}
            None if others.is_object() => self.value(value, others, &path),
            None if known.is_none() && schema["type"] != "object" => {}
            None if value.is_null() || schema["x-kubernetes-preserve-unknown-fields"] == true || !others.is_null() => {}
            None => {
                let likeness = |other: &&String| strsim::jaro_winkler(&text::line(name, 100), other);
                let closest = known
                    .into_iter()
                    .flat_map(|known| known.keys())
                    .max_by(|one, other| likeness(one).total_cmp(&likeness(other)));
                let advice = closest.filter(|it| likeness(it) >= SIMILAR).map(|it| format!("; did you mean {it}?"));
                self.found.push(format!("{path} is not a field of this kind{}", advice.unwrap_or_default()));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn check(spec: Value) -> Vec<String> {
        let fields = json!({
            "replicas": {"type": "integer"},
            "port": {"x-kubernetes-int-or-string": true},
            "memory": {"oneOf": [{"type": "string"}, {"type": "number"}]},
            "labels": {"type": "object", "additionalProperties": {"type": "string"}},
            "free": {"type": "object", "properties": {"a": {"type": "string"}}, "x-kubernetes-preserve-unknown-fields": true},
            "empty": {"type": "object"},
            "parts": {"type": "array", "items": {"allOf": [{"$ref": "#/spec"}]}},
        });
        let document = json!({"spec": {"type": "object", "properties": fields}});
        let metadata = json!({"type": "object", "properties": {"name": {"type": "string"}}});
        let schema = json!({"type": "object", "properties": {"metadata": metadata, "spec": {"$ref": "#/spec"}}});
        violations(&json!({"kind": "Thing", "metadata": {"namespace": "a"}, "spec": spec}), &schema, &document)
    }

    #[test]
    fn what_the_api_server_takes_passes() {
        let spec = json!({"replicas": "${int(vars.N)}", "port": "http", "memory": 0.5, "labels": null, "free": {"b": [1]}, "parts": [{"replicas": 2.0}]});
        assert_eq!(check(spec), [""; 0]);
    }

    #[test]
    fn shell_text_a_fraction_and_a_field_of_an_empty_type_are_mistakes_and_an_encrypted_value_is_none() {
        let spec = json!({"parts": "echo ${HOME}", "port": 80.5, "empty": {"a": 1}, "replicas": ENCRYPTED_STAND_IN});
        let expected = [
            "spec.empty.a is not a field of this kind",
            "spec.parts must be a list",
            "spec.port must be a whole number or a string",
        ];
        assert_eq!(check(spec), expected);
    }

    #[test]
    fn each_mistake_is_named_by_its_field_and_without_its_value() {
        let spec =
            json!({"labels": {"pin": 90210}, "memory": true, "parts": [{"replicass": 3}, {"replicas": "3"}], "zzz": 1});
        let expected = [
            "spec.labels.pin must be a string; put it in quotes",
            "spec.memory must be a string or a number",
            "spec.parts[0].replicass is not a field of this kind; did you mean replicas?",
            "spec.parts[1].replicas must be a whole number",
            "spec.zzz is not a field of this kind",
        ];
        assert_eq!(check(spec), expected);
    }
}
