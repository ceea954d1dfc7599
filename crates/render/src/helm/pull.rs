//! Getting packaged charts from repositories and OCI registries, and keeping them.

use std::io::{Read, Write};
use std::rc::Rc;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use mooring_core::versions;
use serde_json::json;

use crate::error::{Failure, Fault};
use crate::job::Login;
use crate::limits;
use crate::program::Program;
use crate::run::Run;
use crate::stage::Stage;

#[derive(serde::Serialize)]
pub(crate) struct Chart<'a> {
    pub(crate) repository: &'a str,
    pub(crate) name: &'a str,
    /// One version, or a range.
    pub(crate) version: &'a str,
}

/// The chart's archive. One of an exact version is fetched only once for each login.
pub(crate) fn pull(run: &Run, chart: &Chart) -> Result<Rc<[u8]>, Failure> {
    if !["https://", "http://", "oci://"].iter().any(|scheme| chart.repository.starts_with(scheme)) {
        return Err("its repository must be an https://, http:// or oci:// URL".into());
    }
    if !chart.name.starts_with(char::is_alphanumeric) || chart.name.contains("..") {
        return Err("this is not the name of a chart".into());
    }
    let beneath =
        |login: &&Login| format!("{}/", chart.repository).starts_with(&format!("{}/", login.url.trim_end_matches('/')));
    let login =
        run.job.supplies.logins.iter().filter(beneath).max_by_key(|login| login.url.len()).cloned().unwrap_or_default();
    let key = blake3::hash(json!([chart, login]).to_string().as_bytes()).to_hex().to_string();
    run.tells_time.set(true);
    run.remote_file(key.clone(), || {
        let folder = run.job.workshop.folder.join("charts");
        let kept = folder.join(key);
        // Reading it through finds an archive that the disk has damaged.
        let is_whole = |archive: &Vec<u8>| {
            let mut content = flate2::read::GzDecoder::new(&archive[..]).take(limits::TOTAL_BYTES as u64);
            std::io::copy(&mut content, &mut std::io::sink()).is_ok()
        };
        if let Some(archive) = std::fs::read(&kept).ok().filter(is_whole) {
            let _ = std::fs::File::open(&kept).and_then(|file| file.set_modified(std::time::SystemTime::now()));
            return Ok(archive);
        }
        let archive = fetch(run, chart, &login).map_err(|Failure(fault, said)| {
            let is_refusal = ["401", "403", "unauthorized", "credential"].iter().any(|word| said.contains(word));
            let advice = if is_refusal { "; check spec.helm.repositories" } else { "" };
            Failure(fault.max(Fault::Passing), format!("cannot be pulled: {said}{advice}"))
        })?;
        if versions::is_exact(chart.version) {
            std::fs::create_dir_all(&folder)?;
            let mut file = tempfile::NamedTempFile::new_in(&folder)?;
            file.write_all(&archive)?;
            file.persist(kept).map_err(|error| error.error)?;
            make_room(&folder)?;
        }
        Ok(archive)
    })
}

/// Removes the archives that were used longest ago, beyond the limit.
fn make_room(folder: &std::path::Path) -> std::io::Result<()> {
    let mut kept: Vec<_> =
        folder.read_dir()?.flatten().filter_map(|entry| Some((entry.metadata().ok()?, entry.path()))).collect();
    kept.sort_by_key(|(metadata, _)| std::cmp::Reverse(metadata.modified().ok()));
    let mut total = 0;
    for (metadata, path) in kept {
        total += metadata.len();
        if total > limits::CHART_CACHE_BYTES {
            let _ = std::fs::remove_file(path);
        }
    }
    Ok(())
}

/// The login goes into files, since other processes can see a command line.
fn fetch(run: &Run, Chart { repository, name, version }: &Chart, login: &Login) -> Result<Vec<u8>, Failure> {
    let stage = Stage::new(run)?;
    let ca = (!login.ca.is_empty()).then(|| stage.put("ca.crt", login.ca.as_bytes())).transpose()?;
    let mut helm = Program::helm()?;
    helm.online().args(["pull", "--destination=home"]).option("version", version);
    let reference = if let Some(path) = repository.strip_prefix("oci://") {
        let host = path.split('/').next().unwrap_or(path);
        let host = if host.ends_with("docker.io") { "https://index.docker.io/v1/" } else { host };
        let auth = json!({host: {"auth": STANDARD.encode(format!("{}:{}", login.username, login.password))}});
        let config = json!({"auths": if login.password.is_empty() { json!({}) } else { auth }});
        helm.option("registry-config", stage.put("registry.json", config.to_string().as_bytes())?);
        helm.args(login.plain_http.then_some("--plain-http"));
        ca.iter().for_each(|ca| _ = helm.option("ca-file", ca));
        format!("{}/{name}", repository.trim_end_matches('/'))
    } else {
        let entry = json!({"name": "remote", "url": repository, "username": login.username, "password": login.password, "caFile": ca});
        let config = stage.put("repositories.json", json!({"repositories": [entry]}).to_string().as_bytes())?;
        let mut update = Program::helm()?;
        update.online().args(["repo", "update"]).option("repository-config", &config);
        // What it prints has the cause of a failure.
        update.complain_aloud().output(run, &stage)?;
        helm.option("repository-config", config);
        format!("remote/{name}")
    };
    helm.args(["--", &reference]).output(run, &stage)?;
    let mut files = stage.root().join("home").read_dir()?.flatten().map(|entry| entry.path());
    let archive =
        files.find(|path| path.extension().is_some_and(|ending| ending == "tgz")).ok_or("helm left no archive")?;
    if archive.metadata()?.len() > limits::FILE_BYTES as u64 {
        return Err(format!("it is larger than {}", limits::mib(limits::FILE_BYTES)).into());
    }
    Ok(std::fs::read(archive)?)
}

/// Puts the files of a chart's archive at `place`.
pub(crate) fn unpack(archive: &[u8], stage: &Stage, place: &str) -> Result<(), Failure> {
    let damaged = |error: std::io::Error| Failure::from(format!("its archive is damaged: {error}"));
    let content = flate2::read::GzDecoder::new(archive).take(limits::OUTPUT_BYTES as u64);
    for entry in tar::Archive::new(content).entries().map_err(damaged)? {
        let (mut entry, mut bytes) = (entry.map_err(damaged)?, Vec::new());
        let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        if let Some((_, path)) = path.split_once('/').filter(|_| entry.header().entry_type().is_file()) {
            entry.read_to_end(&mut bytes).map_err(damaged)?;
            stage.put(&format!("{place}/{path}"), &bytes)?;
        }
    }
    Ok(())
}
