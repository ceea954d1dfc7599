//! Rendering a folder of this machine, with flags for what a GitSource would say.

use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow};
use mooring_api::{HelmSpec, JsonnetSpec, Renderer};
use mooring_core::text;
use mooring_engine::{Facts, Reach, Surroundings};
use mooring_git::Cache;
use mooring_render::{Capabilities, Directory, Job, Login, Options, Rendered, Supplies, Var, Workshop, read_values};
use serde_json::{Value, json};

use crate::limits::Limits;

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
    /// A file with age keys for SOPS; may be repeated
    #[arg(long, value_name = "FILE", env = "SOPS_AGE_KEY_FILE")]
    age_key_file: Vec<PathBuf>,
    /// Keep remote charts and bases here from one run to the next
    #[arg(long, value_name = "DIR", env = "MOORING_CACHE_DIR")]
    cache_dir: Option<PathBuf>,
    #[command(flatten)]
    limits: Limits,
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

fn read(path: &Path) -> anyhow::Result<String> {
    std::fs::read_to_string(path).with_context(|| text::line(&path.to_string_lossy(), 1000))
}

/// The working tree around `path`, so that paths reach as far as they do in the operator; else `path` alone.
fn root_of(path: &Path) -> &Path {
    let folder = if path.is_dir() { path } else { path.parent().unwrap_or(path) };
    folder.ancestors().find(|folder| folder.join(".git").exists()).unwrap_or(folder)
}

impl Settings {
    fn options(&self, path: String, namespace: &str) -> Options {
        let (mut helm, mut jsonnet) = (HelmSpec::default(), JsonnetSpec::default());
        (helm.release_name, helm.values_files) = (self.helm.release_name.clone(), self.helm.values.clone());
        let Jsonnet { main, lib, ext_str, ext_code, tla_str, tla_code } = &self.jsonnet;
        let both = |texts: &[(String, String)], values: &[(String, Value)]| {
            texts.iter().map(|(name, text)| (name.clone(), json!(text))).chain(values.iter().cloned()).collect()
        };
        (jsonnet.main, jsonnet.libs) = (main.clone(), lib.clone());
        (jsonnet.ext_vars, jsonnet.tlas) = (both(ext_str, ext_code), both(tla_str, tla_code));
        let (include, exclude) = (self.include.clone(), self.exclude.clone());
        Options { path, include, exclude, renderer: self.renderer, namespace: namespace.to_owned(), helm, jsonnet }
    }

    fn supplies(&self) -> anyhow::Result<Supplies> {
        let nested =
            |(path, value): &(String, Value)| path.rsplit('.').fold(value.clone(), |inner, name| json!({name: inner}));
        let mut supplies = Supplies {
            vars: self.var.iter().map(|(name, value)| (name.clone(), Var::Plain(value.clone()))).collect(),
            values: self.helm.set.iter().map(nested).collect(),
            ..Supplies::default()
        };
        for file in &self.age_key_file {
            supplies.add_age_keys(&read(file)?);
        }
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

    pub(crate) fn render(&self, path: &Path, namespace: &str) -> anyhow::Result<Rendered> {
        let path = path.canonicalize().with_context(|| text::line(&path.to_string_lossy(), 1000))?;
        let root = root_of(&path);
        let options = self.options(path.strip_prefix(root)?.to_string_lossy().into_owned(), namespace);
        let temporary = tempfile::TempDir::with_prefix("mooring-")?;
        let folder = std::path::absolute(self.cache_dir.as_deref().unwrap_or(temporary.path()))?;
        let helper = std::env::current_exe()?;
        let git = Cache::new(folder.join("git"), self.limits.git_helper()?);
        let workshop =
            Workshop { helper, folder, timeout: self.limits.render_timeout, memory: self.limits.render_memory };
        let given = Capabilities {
            version: self.helm.kube_version.clone(),
            apis: self.helm.api_versions.clone(),
            lookup: None,
        };
        let reach = Reach {
            git: &git,
            own: None,
            refusal: None,
            allow_local: false,
            facts: Facts::Given(given),
            abandoned: Default::default(),
            place: Default::default(),
        };
        let runtime = tokio::runtime::Runtime::new()?;
        let (tree, outside) = (&Directory(root.to_owned()), &Surroundings::new(reach, runtime.handle().clone()));
        Ok(mooring_render::render(Job {
            tree,
            options: &options,
            supplies: &self.supplies()?,
            workshop: &workshop,
            outside,
        })?)
    }
}
