//! The small file server behind `ic-gateway demo`. It checks nothing itself: that is the gateway's job.

use std::process::ExitCode;

use anyhow::Result;
use rmcp::handler::server::wrapper::Parameters;
use rmcp::{ServiceExt, schemars, tool, tool_router};
use serde::Deserialize;

#[derive(Deserialize, schemars::JsonSchema)]
struct ReadFile {
    path: String,
}

#[derive(Deserialize, schemars::JsonSchema)]
struct WriteFile {
    path: String,
    content: String,
}

#[derive(Clone)]
struct Files;

#[tool_router(server_handler)]
impl Files {
    #[tool(description = "Read a text file.", annotations(read_only_hint = true))]
    fn read_file(&self, Parameters(ReadFile { path }): Parameters<ReadFile>) -> Result<String, String> {
        std::fs::read_to_string(&path).map_err(|error| format!("{path}: {error}"))
    }

    #[tool(description = "Write a text file.")]
    fn write_file(
        &self,
        Parameters(WriteFile { path, content }): Parameters<WriteFile>,
    ) -> Result<String, String> {
        std::fs::write(&path, content)
            .map(|()| format!("wrote {path}"))
            .map_err(|error| format!("{path}: {error}"))
    }
}

pub(super) async fn run() -> Result<ExitCode> {
    Files.serve(rmcp::transport::stdio()).await?.waiting().await?;
    Ok(ExitCode::SUCCESS)
}
