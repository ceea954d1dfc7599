//! `mooring render`.

use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::ValueEnum;
use mooring_core::manifest::Document;
use mooring_core::text;
use mooring_render::{Directory, Options, render, to_yaml};
use serde_json::json;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A folder, or one file
    #[arg(value_name = "DIR")]
    path: PathBuf,
    /// Read only what matches this glob; may be repeated
    #[arg(long, value_name = "GLOB")]
    include: Vec<String>,
    /// Skip what matches this glob; may be repeated
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// YAML documents, or one List as JSON
    #[arg(short, long, value_name = "FORMAT", default_value = "yaml")]
    output: Output,
}

#[derive(Clone, Copy, ValueEnum)]
enum Output {
    Yaml,
    Json,
}

pub(crate) fn run(Arguments { path, include, exclude, output }: Arguments) -> anyhow::Result<()> {
    let path = path.canonicalize().with_context(|| text::line(&path.to_string_lossy(), 1000))?;
    let root = root_of(&path);
    let options = Options { path: path.strip_prefix(root)?.to_string_lossy().into_owned(), include, exclude };
    let rendered = render(&Directory(root.to_owned()), &options)?;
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

/// The working tree around `path`, so that links reach as far as they do in the operator; else `path` alone.
fn root_of(path: &Path) -> &Path {
    let folder = if path.is_dir() { path } else { path.parent().unwrap_or(path) };
    folder.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(folder)
}
