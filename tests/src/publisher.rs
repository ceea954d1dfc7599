//! Making charts, artifacts and signatures with the real helm, flux, oras and cosign.

use std::path::PathBuf;

use crate::{Registry, Repository, Sandbox, tools};

/// A folder in which those tools work.
#[derive(Default)]
pub struct Publisher {
    /// The folder.
    pub sandbox: Sandbox,
}

impl Publisher {
    /// Runs a command line whose words have no spaces in them.
    pub fn run(&self, line: &str) -> String {
        let mut words = line.split_whitespace();
        let mut command = tools::command(words.next().unwrap());
        command.current_dir(self.sandbox.path("")).env("HOME", self.sandbox.path("home"));
        tools::output(command.env("COSIGN_PASSWORD", "").env("NO_PROXY", "*").args(words), "")
    }

    /// Packages a chart with these files besides its `Chart.yaml`, and returns the archive.
    pub fn package(&self, name: &str, version: &str, files: &[(&str, &str)]) -> PathBuf {
        let _ = std::fs::remove_dir_all(self.sandbox.path("chart"));
        self.sandbox.write("chart/Chart.yaml", format!("apiVersion: v2\nname: {name}\nversion: {version}\n"));
        files.iter().for_each(|(path, text)| _ = self.sandbox.write(&format!("chart/{path}"), text));
        self.run("helm package chart --destination=packages");
        self.sandbox.path(format!("packages/{name}-{version}.tgz"))
    }

    /// Packages a chart and pushes it.
    pub fn push(&self, registry: &Registry, name: &str, version: &str, files: &[(&str, &str)]) {
        let archive = self.package(name, version, files);
        self.run(&format!("helm push --plain-http {} {}", archive.display(), registry.open_url()));
    }

    /// Has `server` serve all that was packaged, with an index, at its `files_url`.
    pub fn serve(&self, server: &Repository) {
        self.run("helm repo index packages");
        let mut files =
            Vec::from_iter(self.sandbox.path("packages").read_dir().unwrap().map(|entry| entry.unwrap().path()));
        // A poll must find neither half an index nor one that names what is not there yet.
        files.sort_by_key(|path| path.ends_with("index.yaml"));
        for path in files {
            server.write("next", std::fs::read(&path).unwrap());
            std::fs::rename(server.folder().join("next"), server.folder().join(path.file_name().unwrap())).unwrap();
        }
    }

    /// The digest of `NAME:TAG` in the registry.
    pub fn digest(&self, registry: &Registry, tagged: &str) -> String {
        self.run(&format!("crane digest --insecure {}", Self::reference(registry, tagged))).trim().to_owned()
    }

    /// `NAME:TAG` in the registry, as oras and cosign take it.
    pub fn reference(registry: &Registry, tagged: &str) -> String {
        format!("{}/{tagged}", registry.open_url().trim_start_matches("oci://"))
    }

    /// Makes a cosign key pair, and returns the public key.
    pub fn key(&self, name: &str) -> String {
        self.run(&format!("cosign generate-key-pair --output-key-prefix {name}"));
        std::fs::read_to_string(self.sandbox.path(format!("{name}.pub"))).unwrap()
    }

    /// Runs `cosign sign` or `cosign attest` on `NAME:TAG` with a key of [`Self::key`], and with no transparency log.
    pub fn cosign(&self, registry: &Registry, tagged: &str, key: &str, command: &str) {
        let reference = format!("{}@{}", Self::reference(registry, tagged), self.digest(registry, tagged));
        let offline = "--yes --allow-http-registry --use-signing-config=false --tlog-upload=false";
        self.run(&format!("cosign {command} --key {key}.key {offline} {reference}"));
    }
}
