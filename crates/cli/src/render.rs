//! `mooring render`.

use std::io::{BufWriter, Write};
use std::path::PathBuf;

use clap::ValueEnum;
use mooring_core::manifest::Document;
use mooring_core::text;
use mooring_render::to_yaml;
use serde_json::json;

use crate::folder::Settings;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A folder, or one file
    #[arg(value_name = "DIR")]
    path: PathBuf,
    /// The namespace that charts and Tanka environments see
    #[arg(short, long, default_value = "default")]
    namespace: String,
    /// YAML documents, or one List as JSON
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Output,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Clone, Copy, ValueEnum)]
enum Output {
    Yaml,
    Json,
}

pub(crate) fn run(Arguments { path, namespace, output, settings }: Arguments) -> anyhow::Result<()> {
    let rendered = settings.render(&path, &namespace)?;
    for note in &rendered.notes {
        writeln!(std::io::stderr(), "note: {note}")?;
    }
    let mut out = BufWriter::new(std::io::stdout().lock());
    let mut objects = rendered.documents.iter().map(Document::value);
    match output {
        Output::Yaml => objects.try_for_each(|object| write!(out, "---\n{}", to_yaml(&object)))?,
        Output::Json => {
            let list = json!({"apiVersion": "v1", "kind": "List", "items": Vec::from_iter(objects)});
            writeln!(out, "{}", text::escape_json(&format!("{list:#}")))?;
        }
    }
    Ok(out.flush()?)
}
