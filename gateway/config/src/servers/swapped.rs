//! A server's `secrets`: the variables that it gets a fake of.

use indexmap::IndexMap;
use url::Url;

use super::entry::Reader;
use super::written::Written;
use crate::{Network, Problem, SandboxConfig, Transport};

impl Reader<'_> {
    pub(super) fn swapped_secrets(
        &mut self,
        written: &Written,
        transport: &Transport,
        sandbox: Option<&SandboxConfig>,
    ) -> Result<IndexMap<String, Vec<String>>, Problem> {
        let Some(secrets) = written.secrets.clone().filter(|secrets| !secrets.is_empty()) else {
            return Ok(IndexMap::new());
        };
        let refuse = |cause: &str, fix: &str| Err(self.problem("secrets", cause, fix));
        let Transport::Stdio { env, .. } = transport else {
            return refuse(
                "`secrets` is for local servers",
                "remove it; a remote server's `headers` stay in the gateway",
            );
        };
        match sandbox.map(|sandbox| sandbox.network) {
            Some(Network::Ask) => {}
            Some(Network::Off) => {
                return refuse("`secrets` names hosts, but `network` is false", "remove one of the two");
            }
            None => {
                let cause =
                    "`secrets` needs the sandbox, since an unconfined server could read the real values";
                return refuse(cause, r#"remove `secrets` or `"sandbox": false`"#);
            }
        }
        for (name, hosts) in &secrets {
            if !env.contains_key(name) {
                let fix = "add it to `env` or `serverCredentials`, or correct its name";
                return refuse(&format!("`secrets` names `{name}`, which the server is not given"), fix);
            }
            if hosts.is_empty() || !hosts.iter().all(|host| is_one_host(host)) {
                let fix = "list each host in full, such as `api.example.com` or `api.example.com:8443`";
                return refuse(&format!("the hosts of `{name}` in `secrets` are not usable"), fix);
            }
        }
        let values = secrets.keys().filter_map(|name| env.get(name)).filter(|value| !value.is_empty());
        self.variables.usage.secrets.extend(values.cloned());
        Ok(secrets)
    }
}

fn is_one_host(host: &str) -> bool {
    host.chars().all(|c| c.is_alphanumeric() || "-_.:[]".contains(c))
        && Url::parse(&format!("https://{host}")).is_ok()
}
