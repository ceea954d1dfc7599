//! `mooring render`.

use std::io::{BufWriter, Write};
use std::path::PathBuf;

use clap::ValueEnum;
use mooring_client::Subject;
use mooring_core::manifest::Document;
use mooring_core::text;
use mooring_render::to_yaml;
use serde_json::json;

use crate::folder::Settings;
use crate::setup::{Means, Setup};
use crate::terminal::aside;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A folder, or one file
    #[arg(value_name = "DIR")]
    path: PathBuf,

    /// YAML documents, or one List as JSON
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Output,
    #[command(flatten)]
    means: Means,
    #[command(flatten)]
    settings: Settings,
}

#[derive(Clone, Copy, ValueEnum)]
enum Output {
    Yaml,
    Json,
}

pub(crate) fn run(Arguments { path, output, means, settings }: Arguments, setup: &Setup) -> anyhow::Result<()> {
    let mut subject = Subject::folder(&path, setup.global.namespace.as_deref().unwrap_or("default"))?;
    settings.amend(&mut subject.source.spec);
    let (bench, extras) = setup.tools(&means, Some(&settings))?;
    let rendered = subject.render(&bench, &extras)?;
    rendered.notes.iter().for_each(|note| aside("note", note));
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
