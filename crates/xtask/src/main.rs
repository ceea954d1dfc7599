//! `cargo xtask`: the demo, the tests, the benchmark, the generated files, and making and checking a release.

mod bench;
mod check_packages;
mod demo;
mod generate;
mod image;
mod package;
mod process;
mod reference;
mod setup;

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, ensure};
use clap::Parser;
use mooring_tests::{release, tools};

use crate::process::{cargo, run};

/// Mooring's development tasks.
#[derive(Parser)]
enum Task {
    /// Show a sync, a push, a corrected edit and a prune on a throwaway control plane
    Demo {
        /// Leave it running afterwards, until Enter or Ctrl-C is pressed
        #[arg(long)]
        keep: bool,
    },
    /// Run every test; further arguments go to the test programs
    Test {
        #[arg(allow_hyphen_values = true, trailing_var_arg = true)]
        arguments: Vec<String>,
    },
    /// Measure a release build beside plain requests and kubectl; fails if a count is over its target
    Bench(bench::Arguments),
    /// Write the files that are made from others: the chart's CRDs, deploy/install.yaml and parts of the manual
    Generate {
        /// Only fail if one is out of date
        #[arg(long)]
        check: bool,
    },
    /// Make the binary's archive, the chart and install.yaml in target/dist
    Package(package::Arguments),
    /// Make those, install from them and by `cargo install --git`, and upgrade from the last release; needs user namespaces
    CheckPackages(package::Arguments),
    /// Build deploy/Dockerfile with buildah on base images made here, and run the Pod's tests from it; needs root
    Image,
    /// Record what a release stores in a cluster, and its interface, for the tests of later versions
    RecordRelease {
        /// The release's `mooring` binary
        binary: PathBuf,
        /// The name of the new folder in tests/data/releases
        name: String,
    },
}

fn main() -> anyhow::Result<()> {
    match Task::parse() {
        Task::Demo { keep } => {
            prepare(&setup::CONTROL_PLANE)?;
            demo::run(keep)
        }
        Task::Test { arguments } => {
            prepare(&[&setup::CONTROL_PLANE[..], &setup::BROWSER, &setup::TESTS].concat())?;
            generate::run(true)?;
            run(cargo("test --workspace --locked --no-fail-fast --").args(arguments))
        }
        Task::Bench(arguments) if arguments.small => {
            prepare(&[&setup::CONTROL_PLANE[..], &setup::BROWSER, &setup::CHARTS].concat())?;
            bench::run(arguments)
        }
        // This program sends the floor's requests, so it has to be a release build too.
        Task::Bench(_) if cfg!(debug_assertions) => {
            setup::provide(&[&setup::CONTROL_PLANE[..], &setup::BROWSER, &setup::CHARTS].concat())?;
            run(&mut cargo("build --release --workspace --locked --bins"))?;
            let mut again = Command::new(tools::profile_dir().with_file_name("release").join("xtask"));
            Err(again.args(std::env::args_os().skip(1)).env("PATIENCE", "3600").exec().into())
        }
        Task::Bench(arguments) => bench::run(arguments),
        Task::Generate { check } => {
            prepare(&["helm"])?;
            generate::run(check)
        }
        Task::Package(arguments) => {
            setup::provide(&["helm"])?;
            package::make(arguments).map(drop)
        }
        Task::CheckPackages(arguments) => {
            setup::provide(&[&setup::CONTROL_PLANE[..], &setup::POD].concat())?;
            check_packages::check(package::make(arguments)?)
        }
        Task::Image => {
            prepare(&[&setup::CONTROL_PLANE[..], &setup::POD, &["flux"]].concat())?;
            image::check()
        }
        Task::RecordRelease { binary, name } => {
            let binary = binary.canonicalize().with_context(|| format!("cannot find {}", binary.display()))?;
            let folder = release::folder().join(name);
            ensure!(!folder.exists(), "{} exists; choose another name, or remove it first", folder.display());
            setup::provide(&[&setup::CONTROL_PLANE[..], &["helm"]].concat())?;
            release::record(binary, &folder);
            println!("Recorded in {}", folder.display());
            Ok(())
        }
    }
}

fn prepare(programs: &[&str]) -> anyhow::Result<()> {
    setup::provide(programs)?;
    // With the whole workspace's features, so that the tests do not build everything a second time.
    run(&mut cargo("build --workspace --locked --bin mooring"))
}

fn empty_folder(folder: &Path) -> std::io::Result<()> {
    if folder.exists() {
        std::fs::remove_dir_all(folder)?;
    }
    std::fs::create_dir_all(folder)
}
