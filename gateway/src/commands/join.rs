//! `ic-gateway join`: runs an agent with the fakes and the proxy of a gateway in another container.
//!
//! It confines nothing. The agent's container does that, by having no other way out.

use std::net::Ipv4Addr;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, anyhow};
use ic_agent::Signals;
use ic_config::{Problem, Source};
use ic_confine::Variables;
use ic_sandbox::START_FAILED;
use ic_serve::{ACCEPT_PAUSE, PROXY_VARIABLES, SOCKET_VARIABLE};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::net::{TcpListener, UnixStream};
use url::Url;

const WRITTEN_BY: &str = "name the file that `serve --proxy-listen ADDR --agent-env FILE` writes";

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The file that the gateway's own --agent-env wrote
    #[arg(long, value_name = "FILE")]
    agent_env: PathBuf,

    /// Where this side reaches a TCP proxy, if not by the host in --proxy-listen
    #[arg(long, value_name = "HOST")]
    proxy_host: Option<String>,

    /// The agent to run, with its arguments
    #[arg(last = true, required = true, value_name = "COMMAND")]
    command: Vec<String>,
}

/// Exits with the command's code, or 125 if it did not run.
pub(super) async fn run(args: Args) -> ExitCode {
    crate::exit::of_command(join(args).await)
}

async fn join(Args { agent_env, proxy_host, command }: Args) -> Result<i32> {
    let mut variables = read_variables(&Source::read(&agent_env)?)?;
    let proxy = match (variables.get(SOCKET_VARIABLE), variables.get(PROXY_VARIABLES[0])) {
        (Some(socket), _) => bridge(socket.as_ref()).await?,
        (None, Some(url)) => with_host(url, proxy_host.as_deref())?,
        (None, None) => return Err(Problem::new(agent_env, "names no proxy", WRITTEN_BY).into()),
    };
    variables.extend(PROXY_VARIABLES.map(|name| (name.into(), proxy.clone())));
    variables.insert("NODE_USE_ENV_PROXY".into(), "1".into());
    // MCP goes to the gateway directly, and so do the agent's own local services.
    let direct: Vec<_> = ["localhost", "127.0.0.1", "::1"].into_iter().chain(proxy_host.as_deref()).collect();
    variables.extend(["NO_PROXY", "no_proxy"].map(|name| (name.into(), direct.join(","))));

    let (program, args) = command.split_first().context("there is no command to run")?;
    let child = tokio::process::Command::new(program).args(args).envs(variables).spawn();
    let mut child = child.with_context(|| format!("cannot run `{program}`"))?;
    // Not earlier: the command would inherit the blocking, and never see these signals.
    let mut signals = Signals::catch()?;
    loop {
        tokio::select! {
            status = child.wait() => {
                let status = status?;
                return Ok(status.code().or(status.signal().map(|number| 128 + number)).unwrap_or(START_FAILED));
            }
            caught = signals.next() => if let Some(id) = child.id().filter(|_| !caught.from_terminal) {
                let _ = kill(Pid::from_raw(id.cast_signed()), Signal::try_from(caught.number)?);
            }
        }
    }
}

/// Each line is an assignment as a shell reads it.
fn read_variables(source: &Source) -> Result<Variables, Problem> {
    let mut variables = Variables::new();
    for (index, line) in source.text().lines().enumerate() {
        let fault =
            || Problem::new(source.path(), "this line is not NAME=value", WRITTEN_BY).on_line(index + 1);
        match shlex::split(line).filter(|_| !line.contains('\0')).ok_or_else(fault)?.as_slice() {
            [] => {}
            [word] => {
                let (name, value) =
                    word.split_once('=').filter(|(name, _)| !name.is_empty()).ok_or_else(fault)?;
                variables.insert(name.into(), value.into());
            }
            _ => return Err(fault()),
        }
    }
    Ok(variables)
}

fn with_host(url: &str, host: Option<&str>) -> Result<String> {
    let mut url = Url::parse(url).context("the proxy's URL in the --agent-env file is not valid")?;
    if let Some(host) = host {
        let set = match host.parse() {
            Ok(address) => url.set_ip_host(address).is_ok(),
            Err(_) => !host.contains(':') && url.set_host(Some(host)).is_ok(),
        };
        set.then_some(()).ok_or_else(|| anyhow!("--proxy-host takes a name or an address, with no port"))?;
    }
    Ok(url.as_str().trim_end_matches('/').to_owned())
}

/// Passes a port of loopback on to the proxy's socket, and returns its URL.
async fn bridge(socket: &Path) -> Result<String> {
    UnixStream::connect(socket).await.map_err(|error| {
        anyhow!(
            "the gateway's proxy does not answer on unix:{} ({error}); start the gateway first, mount its \
             folder at the same path, and run as its user",
            socket.display()
        )
    })?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.context("cannot listen on loopback")?;
    let (url, socket) = (format!("http://{}", listener.local_addr()?), socket.to_owned());
    tokio::spawn(async move {
        loop {
            let Ok((mut near, _)) = listener.accept().await else {
                tokio::time::sleep(ACCEPT_PAUSE).await;
                continue;
            };
            let socket = socket.clone();
            tokio::spawn(async move {
                near.set_nodelay(true)?;
                tokio::io::copy_bidirectional(&mut near, &mut UnixStream::connect(socket).await?).await
            });
        }
    });
    Ok(url)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn another_host_keeps_the_login_and_the_port() {
        let moved = |host| with_host("http://agent:word@0.0.0.0:8081", host).ok();
        assert_eq!(moved(None).as_deref(), Some("http://agent:word@0.0.0.0:8081"));
        assert_eq!(moved(Some("gateway")).as_deref(), Some("http://agent:word@gateway:8081"));
        assert_eq!(moved(Some("fd00::7")).as_deref(), Some("http://agent:word@[fd00::7]:8081"));
        assert_eq!(moved(Some("gateway:9")), None);
    }
}
