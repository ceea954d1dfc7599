//! Describes the interface of the `mooring` binary, as lines that can each be compared on their own.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::manifests::{CHART, claim, config_map, deployment};
use crate::{Source, World, eventually, free_port, tools};

type Lines = BTreeSet<String>;

/// A binary cannot be asked for its routes, so these are tried. Add a new route here.
const OPERATOR_ROUTES: [&str; 3] = ["GET /metrics", "GET /healthz", "GET /readyz"];
const WEBHOOK_ROUTES: [&str; 1] = ["POST /"];
/// These paths follow the token in the address that `mooring ui` prints.
const UI_ROUTES: [&str; 8] =
    ["GET ", "GET /", "GET /live", "POST /ask", "POST /confirm", "GET /page.js", "GET /page.css", "GET /icon.svg"];

/// The CRDs' fields, the commands and flags, the keys of JSON output, the metrics and the HTTP routes.
pub fn interface() -> BTreeSet<String> {
    let webhooks = format!("127.0.0.1:{}", free_port());
    let world = World::start(&format!("--webhook-listen {webhooks}"));
    let mut lines = Lines::new();
    crd(&world, "gitsources", "crd", &mut lines);
    crd(&world, "gitsourcesets", "set crd", &mut lines);
    commands(&mut lines);
    let source = json_output(&world, &mut lines);
    metrics(&world.operator.metrics(), &mut lines);
    routes("operator", &format!("http://{}", world.operator.address), &OPERATOR_ROUTES, &mut lines);
    routes("webhooks", &format!("http://{webhooks}"), &WEBHOOK_ROUTES, &mut lines);

    let sandbox = &world.plane.sandbox;
    let mut ui = sandbox.spawn("ui", &mut source.command("ui"));
    let url = eventually("the address of the web UI", || {
        let log = sandbox.log("ui");
        log.lines().find_map(|line| line.strip_suffix('/')).map(str::to_owned).ok_or(log)
    });
    routes("ui", &url, &UI_ROUTES, &mut lines);
    ui.kill().and_then(|()| ui.wait()).unwrap();
    lines
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn crd(world: &World, plural: &str, label: &str, lines: &mut Lines) {
    let crd =
        world.plane.api.get(&format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{plural}.mooring.dev"));
    let spec = &crd["spec"];
    lines.insert(format!("{label} kind {} scope {}", spec["names"]["kind"], spec["scope"]));
    lines.extend(items(&spec["names"]["shortNames"]).map(|name| format!("{label} short name {name}")));
    for version in items(&spec["versions"]).filter(|version| version["served"] == true) {
        let prefix = format!("{label} {}", version["name"].as_str().unwrap());
        lines.extend(items(&version["additionalPrinterColumns"]).map(|it| format!("{prefix} column {}", it["name"])));
        schema_fields(&format!("{prefix} $"), &version["schema"]["openAPIV3Schema"], lines);
    }
}

fn schema_fields(path: &str, schema: &Value, lines: &mut Lines) {
    lines.insert(format!("{path} {}", schema["type"].as_str().unwrap_or("any")));
    lines.extend(items(&schema["enum"]).map(|value| format!("{path} enum {value}")));
    lines.extend(schema.get("default").map(|value| format!("{path} default {value}")));
    if let Some(properties) = schema["properties"].as_object() {
        // All in one line, because one more required field breaks existing manifests.
        let required = BTreeSet::from_iter(items(&schema["required"]).filter_map(Value::as_str));
        lines.insert(format!("{path} requires {}", json!(required)));
        for (name, property) in properties {
            schema_fields(&format!("{path}.{name}"), property, lines);
        }
    }
    for (keyword, suffix) in [("items", "[]"), ("additionalProperties", ".*")] {
        if schema[keyword].is_object() {
            schema_fields(&format!("{path}{suffix}"), &schema[keyword], lines);
        }
    }
}

fn commands(lines: &mut Lines) {
    let help = tools::output(tools::mooring().arg("--help"), "");
    flags("command mooring", &help, lines);
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    for command in listed.map_while(|line| line.split_whitespace().next()).filter(|command| *command != "help") {
        let help = tools::output(tools::mooring().args([command, "--help"]), "");
        flags(&format!("command mooring {command}"), &help, lines);
    }
}

/// Reads the arguments and flags from a help text, with their values, defaults and environment variables.
fn flags(command: &str, help: &str, lines: &mut Lines) {
    let mut flag = String::new();
    for line in help.lines() {
        let text = line.trim();
        let indent = line.len() - line.trim_start().len();
        if (1..=6).contains(&indent) && text.starts_with(['-', '<', '[']) {
            // Such as `-o, --output <FORMAT>`. A short help text has the description in the same line.
            let usage = text.split("  ").next().unwrap();
            let (short, long) = usage.split_once(", ").map_or((None, usage), |(short, long)| (Some(short), long));
            flag = format!("{command} {}", long.split(' ').next().unwrap());
            lines.insert(if long.contains(" <") { format!("{flag} VALUE") } else { flag.clone() });
            lines.extend(short.map(|short| format!("{flag} short {short}")));
        }
        if let Some((_, values)) = text.split_once("[possible values: ") {
            lines.extend(values.trim_end_matches(']').split(", ").map(|value| format!("{flag} takes {value}")));
        } else if let Some(value) = text.strip_prefix("- ") {
            lines.insert(format!("{flag} takes {}", value.split(':').next().unwrap()));
        } else if let Some(default) = text.strip_prefix("[default: ") {
            lines.insert(format!("{flag} default {}", default.trim_end_matches(']')));
        } else if let Some(variable) = text.strip_prefix("[env: ") {
            lines.insert(format!("{flag} env {}", variable.split('=').next().unwrap()));
        }
    }
}

/// Runs each command that prints JSON, where it has something to put in most optional keys. Returns a drifted source.
fn json_output<'a>(world: &'a World, lines: &mut Lines) -> Source<'a> {
    world.source("gone").start(&config_map("orphan", "blue"), json!({})).delete();
    let spec = json!({"mode": "Apply", "interval": "1h"});
    let unchanged = deployment("web", "pending:1");
    let manifests = config_map("a", "blue") + &config_map("old-name", "blue") + &claim("data") + &unchanged;
    let source = world.source("plain").start(&manifests, spec.clone());
    source.kubectl("create configmap unmanaged --from-literal=colour=red");
    let chart = world.source("chart");
    let revision =
        chart.repository.write("Chart.yaml", CHART).write("templates/a.yaml", config_map("a", "blue")).commit();
    chart.create(spec).synced(&revision);
    for source in [&source, &chart] {
        source.edit("configmaps/a", "kubectl-edit", json!({"data": {"colour": "red"}}));
        source.reaches("Drifted", "True");
    }

    let mut run = |source: &Source, label: &str, arguments: &str| {
        json_keys(&format!("json {label} $"), &source.mooring(&format!("{arguments} -o json")).json(), lines);
    };
    run(&source, "status", "status");
    run(&source, "status NAME", "status @");
    run(&source, "drift", "drift @");
    run(&source, "history", "history @");
    run(&source, "orphans", "orphans -A");
    run(&source, "render", "render .");
    run(&source, "accept", "accept @ --dry-run");
    run(&source, "accept", "accept @ --dry-run --unmanaged");
    run(&chart, "accept", "accept @ --dry-run");
    let changed = config_map("a", "green") + &config_map("new-name", "blue") + &unchanged;
    source.repository.write("app.yaml", changed);
    run(&source, "plan", "plan --source @");
    source
}

fn json_keys(path: &str, value: &Value, lines: &mut Lines) {
    let type_ = match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(_) => "number",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    };
    lines.insert(format!("{path} {type_}"));
    // The CRD describes a status, and the keys of a manifest are the user's.
    if [".status", ".manifest", "render $.items[]"].iter().any(|end| path.ends_with(end)) {
        return;
    }
    for item in items(value) {
        json_keys(&format!("{path}[]"), item, lines);
    }
    for (key, field) in value.as_object().into_iter().flatten() {
        json_keys(&format!("{path}.{key}"), field, lines);
    }
}

fn metrics(text: &str, lines: &mut Lines) {
    for line in text.lines() {
        if let Some(name_and_type) = line.strip_prefix("# TYPE ") {
            lines.insert(format!("metric {name_and_type}"));
        } else if let Some((name, labels)) = line.split_once('{').filter(|_| !line.starts_with('#')) {
            let labels = labels.split("\",").filter_map(|pair| Some(pair.split_once('=')?.0));
            lines.extend(labels.map(|label| format!("metric {name} label {label}")));
        }
    }
}

/// Sends each request without a body, and notes the status code and, for a success, the media type.
fn routes(server: &str, base: &str, routes: &[&str], lines: &mut Lines) {
    let config = ureq::Agent::config_builder().proxy(None).max_redirects(0).http_status_as_error(false);
    let agent: ureq::Agent = config.build().into();
    let origin = format!("http://{}", base.parse::<http::Uri>().unwrap().authority().unwrap());
    for route in routes {
        let (method, path) = route.split_once(' ').unwrap();
        let request = http::Request::builder().method(method).uri(format!("{base}{path}")).header("Origin", &origin);
        let response = agent.run(request.body("").unwrap()).unwrap();
        let code = response.status();
        let media_type = response.body().mime_type().filter(|_| code.is_success()).unwrap_or_default();
        lines.insert(format!("route {server} {method} {path:?} {} {media_type}", code.as_u16()).trim_end().to_owned());
    }
}
