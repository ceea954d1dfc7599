//! The flags for what a GitSource would say about rendering.

use std::path::Path;

use anyhow::{Context, anyhow};
use mooring_api::{GitSourceSpec, Renderer};
use mooring_core::text;
use mooring_render::{Capabilities, Login, Supplies, Var, read_values};
use serde_json::{Value, json};

#[derive(clap::Args)]
pub(crate) struct Settings {
    /// plain, kustomize, helm or jsonnet [default: by what DIR holds]
    #[arg(long, value_name = "NAME", value_parser = renderer)]
    renderer: Option<Renderer>,
    /// Read only the plain manifests that match this glob; may be repeated
    #[arg(long, value_name = "GLOB")]
    include: Vec<String>,
    /// Skip the plain manifests that match this glob; may be repeated
    #[arg(long, value_name = "GLOB")]
    exclude: Vec<String>,
    /// The value of ${vars.NAME}; may be repeated
    #[arg(long, value_name = "NAME=TEXT", value_parser = pair)]
    var: Vec<(String, String)>,

    #[command(flatten, next_help_heading = "Helm")]
    helm: Helm,
    #[command(flatten, next_help_heading = "Jsonnet")]
    jsonnet: Jsonnet,
}

#[derive(clap::Args)]
struct Helm {
    /// The release's name [default: release-name]
    #[arg(long, value_name = "NAME")]
    release_name: Option<String>,
    /// A values file, from the chart's folder as in spec.helm.valuesFiles; may be repeated
    #[arg(long, value_name = "FILE")]
    values: Vec<String>,
    /// One value as YAML, such as image.tag=v2; may be repeated
    #[arg(long, value_name = "PATH=VALUE", value_parser = typed_pair)]
    set: Vec<(String, Value)>,
    /// The Kubernetes version that charts see [default: Helm's]
    #[arg(long, value_name = "VERSION")]
    kube_version: Option<String>,
    /// More APIs that charts see, such as monitoring.coreos.com/v1; may be repeated
    #[arg(long, value_name = "API")]
    api_versions: Vec<String>,
    /// A chart repository, and a YAML file with its username, password, ca.crt or plainHttp; may be repeated
    #[arg(long, value_name = "URL=FILE", value_parser = pair)]
    repository: Vec<(String, String)>,
}

#[derive(clap::Args)]
struct Jsonnet {
    /// The file to evaluate, under DIR [default: main.jsonnet]
    #[arg(long, value_name = "FILE")]
    main: Option<String>,
    /// A folder for imports, from DIR; may be repeated
    #[arg(short = 'J', long, value_name = "FOLDER")]
    lib: Vec<String>,
    /// An external variable that is a string; may be repeated
    #[arg(long, value_name = "NAME=TEXT", value_parser = pair)]
    ext_str: Vec<(String, String)>,
    /// An external variable of any type; may be repeated
    #[arg(long, value_name = "NAME=JSON", value_parser = typed_pair)]
    ext_code: Vec<(String, Value)>,
    /// A top-level argument that is a string; may be repeated
    #[arg(long, value_name = "NAME=TEXT", value_parser = pair)]
    tla_str: Vec<(String, String)>,
    /// A top-level argument of any type; may be repeated
    #[arg(long, value_name = "NAME=JSON", value_parser = typed_pair)]
    tla_code: Vec<(String, Value)>,
}

fn renderer(name: &str) -> Result<Renderer, &'static str> {
    let all = [Renderer::Plain, Renderer::Kustomize, Renderer::Helm, Renderer::Jsonnet].into_iter();
    { all }
        .find(|renderer| format!("{renderer:?}").eq_ignore_ascii_case(name))
        .ok_or("must be plain, kustomize, helm or jsonnet")
}

fn pair(text: &str) -> Result<(String, String), String> {
    text.split_once('=')
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .ok_or_else(|| "needs a '='".to_owned())
}

fn typed_pair(text: &str) -> Result<(String, Value), String> {
    let (name, value) = pair(text)?;
    Ok((name, read_values(&format!("value: {value}"))?["value"].take()))
}

pub(crate) fn read(path: &Path) -> anyhow::Result<String> {
    std::fs::read_to_string(path).with_context(|| text::line(&path.to_string_lossy(), 1000))
}

impl Settings {
    /// Lays the flags that are given over `spec`.
    pub(crate) fn amend(&self, spec: &mut GitSourceSpec) {
        spec.renderer = self.renderer.or(spec.renderer);
        spec.include.extend_from_slice(&self.include);
        spec.exclude.extend_from_slice(&self.exclude);
        let helm = spec.helm.get_or_insert_default();
        helm.release_name = self.helm.release_name.clone().or(helm.release_name.take());
        helm.values_files.extend_from_slice(&self.helm.values);
        let (Jsonnet { main, lib, ext_str, ext_code, tla_str, tla_code }, jsonnet) =
            (&self.jsonnet, spec.jsonnet.get_or_insert_default());
        jsonnet.main = main.clone().or(jsonnet.main.take());
        jsonnet.libs.extend_from_slice(lib);
        for (map, texts, values) in [(&mut jsonnet.ext_vars, ext_str, ext_code), (&mut jsonnet.tlas, tla_str, tla_code)]
        {
            map.extend(texts.iter().map(|(name, text)| (name.clone(), json!(text))).chain(values.iter().cloned()));
        }
    }

    pub(crate) fn supplies(&self) -> anyhow::Result<Supplies> {
        let nested =
            |(path, value): &(String, Value)| path.rsplit('.').fold(value.clone(), |inner, name| json!({name: inner}));
        let mut supplies = Supplies {
            vars: self.var.iter().map(|(name, value)| (name.clone(), Var::Plain(value.clone()))).collect(),
            values: self.helm.set.iter().map(nested).collect(),
            ..Supplies::default()
        };

        for (url, file) in &self.helm.repository {
            let fields = read_values(&read(file.as_ref())?).map_err(|cause| anyhow!("{file}: {cause}"))?;
            let [username, password, ca] =
                ["username", "password", "ca.crt"].map(|name| fields[name].as_str().unwrap_or_default().to_owned());
            supplies.add_login(Login {
                url: url.clone(),
                username,
                password,
                ca,
                plain_http: fields["plainHttp"] == true,
            });
        }
        Ok(supplies)
    }

    pub(crate) fn capabilities(&self) -> Capabilities {
        Capabilities { version: self.helm.kube_version.clone(), apis: self.helm.api_versions.clone(), lookup: None }
    }
}
