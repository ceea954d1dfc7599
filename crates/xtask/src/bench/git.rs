//! Many sources on one large repository.

use std::fmt::Write;
use std::time::{Duration, Instant};

use mooring_tests::{Source, World, free_port, tools, until};
use serde_json::json;

use super::{row, spread};

const SOURCES: usize = 100;
const FILES: usize = 20_000;
const COMMITS: usize = 5_000;
const INTERVAL: Duration = Duration::from_secs(5);
const PUSHES: usize = 20;

fn manifest(value: usize) -> String {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "app"}, "data": {"value": value.to_string()}})
        .to_string()
}

/// A stream for `git fast-import`: each source's folder has one manifest, and its share of the other files.
fn history() -> anyhow::Result<String> {
    let mut stream = String::new();
    for commit in 0..COMMITS {
        writeln!(stream, "commit refs/heads/main\ncommitter Mooring <mooring@example.com> {commit} +0000\ndata 0")?;
        for file in (0..FILES / COMMITS).map(|step| commit * (FILES / COMMITS) + step) {
            let (name, content) = match file / SOURCES {
                0 => ("app.json".to_owned(), manifest(0)),
                number => (format!("docs/{number}.md"), format!("{:x}\n", fastrand::u128(..)).repeat(30)),
            };
            writeln!(stream, "M 644 inline app-{}/{name}\ndata {}\n{content}", file % SOURCES, content.len())?;
        }
    }
    Ok(stream)
}

pub(crate) fn run() -> anyhow::Result<()> {
    let address = format!("127.0.0.1:{}", free_port());
    let world = World::start(&format!("--webhook-listen {address} --log-level debug"));
    let first = world.source("app-0");
    let repository = first.repository.clone();
    tools::output(repository.command().args(["fast-import", "--quiet"]), &history()?);
    repository.git("reset --hard");
    first.put_secret("mooring-webhook", json!({"token": "bench"}));
    let mut sources: Vec<Source> = (1..SOURCES).map(|index| world.sibling(&format!("app-{index}"), &first)).collect();
    sources.insert(0, first);
    let all_at = |revision: &str| sources.iter().for_each(|source| drop(source.synced(revision)));
    sources.iter().for_each(|source| {
        _ = source.create(json!({"path": source.name, "interval": format!("{}s", INTERVAL.as_secs())}))
    });
    all_at(&repository.git("rev-parse HEAD"));
    sources[0].polls(2);

    println!("| {SOURCES} sources, {FILES} files, {COMMITS} commits | |\n|---|---|");
    let before = repository.requests().len();
    std::thread::sleep(INTERVAL * 6 + INTERVAL / 2);
    row("Git requests in 6 idle intervals", repository.requests().len() - before);

    sources.iter().for_each(|source| drop(source.set(json!({"interval": "1h"})).reaches("Ready", "True")));
    let renders = || world.operator.log().matches("rendering").count();
    let (mut times, asked, rendered) = (Vec::new(), repository.requests().len(), renders());
    let agent: ureq::Agent = ureq::Agent::config_builder().proxy(None).build().into();
    let requests = world.requests_during(|| {
        for (value, source) in (1..=PUSHES).zip(sources.iter().step_by(SOURCES / PUSHES)) {
            let revision = repository.write(&format!("{}/app.json", source.name), manifest(value)).commit();
            let (body, begun) = (json!({"project": {"git_http_url": repository.url()}}).to_string(), Instant::now());
            assert!(agent.post(format!("http://{address}")).header("X-Gitlab-Token", "bench").send(body).is_ok());
            until("the change", || source.get("configmaps/app"), |map| map["data"]["value"] == *value.to_string());
            times.push(begun.elapsed());
            all_at(&revision);
        }
    });
    let each = |count: usize| count as f64 / PUSHES as f64;
    let git = repository.requests().split_off(asked);
    let listings = git.iter().filter(|request| request.starts_with("GET")).count();
    row(
        "Git requests for a push to one folder",
        format!("{} for refs, {} to negotiate and get one pack", each(listings), each(git.len() - listings)),
    );
    row("Renders for it", each(renders() - rendered));
    row("Objects written for it", each(requests.iter().filter(|request| request.is_write()).count()));
    row("From its webhook to the live object", spread(times));
    Ok(())
}
