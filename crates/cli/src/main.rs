//! The `mooring` binary: it parses arguments and prints.

mod folder;
mod limits;
mod logging;
mod operator;
mod render;

use std::io::Write;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

/// The subcommand by which the operator starts its Git helper.
const GIT_HELPER: &str = "git-helper";

/// Holds a Kubernetes cluster to what Git says, and tells you when something else changed it.
#[derive(Parser)]
#[command(name = "mooring", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run the operator
    Operator(Box<operator::Arguments>),
    /// Print the GitSource CRD
    #[command(after_help = "Example:\n  mooring crd | kubectl apply --server-side -f -")]
    Crd,
    /// Print the objects that a folder declares; needs no cluster
    #[command(after_help = "Examples:\n  mooring render clusters/prod\n  mooring render . --exclude docs -o json\n  \
    mooring render charts/shop -n shop --values values-prod.yaml --set replicas=3\n  \
    mooring render environments/prod --var REGION=eu --age-key-file key.txt")]
    Render(Box<render::Arguments>),
    #[command(name = GIT_HELPER, hide = true)]
    GitHelper,
}

fn main() -> ExitCode {
    if let Some(code) = mooring_render::serve() {
        return code;
    }
    let result = match Arguments::parse().command {
        Command::Operator(arguments) => operator::run(*arguments),
        Command::Crd => {
            std::io::stdout().write_all(mooring_render::to_yaml(&mooring_api::crd()).as_bytes()).map_err(Into::into)
        }
        Command::Render(arguments) => render::run(*arguments),
        Command::GitHelper => mooring_git::serve().map_err(Into::into),
    };
    match result {
        Ok(()) => ExitCode::SUCCESS,
        // As in `mooring render | head`.
        Err(error)
            if error.downcast_ref::<std::io::Error>().is_some_and(|e| e.kind() == std::io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::SUCCESS
        }
        Err(error) => {
            format!("{error:#}").lines().for_each(|line| drop(writeln!(std::io::stderr(), "error: {line}")));
            ExitCode::FAILURE
        }
    }
}
