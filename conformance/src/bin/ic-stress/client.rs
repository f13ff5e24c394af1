//! A client that fails unless each request gets exactly one answer.

use std::collections::HashMap;

use anyhow::{Context, Result};
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader, Lines};
use tokio::time::timeout;

use crate::call::{Answer, Call, Disconnected, Tag};
use crate::http;
use crate::wait::DEADLINE;

const INITIALIZE: &str = r#"{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"ic-stress","version":"1"}}}"#;
const INITIALIZED: &str = r#"{"jsonrpc":"2.0","method":"notifications/initialized"}"#;

pub(crate) enum Client {
    Stream { lines: Lines<BufReader<Box<dyn AsyncRead + Unpin>>>, writer: Box<dyn AsyncWrite + Unpin> },
    Http(http::Session),
}

impl Client {
    pub(crate) async fn on_stream(
        reader: impl AsyncRead + Unpin + 'static,
        writer: impl AsyncWrite + Unpin + 'static,
    ) -> Result<Self> {
        let reader: Box<dyn AsyncRead + Unpin> = Box::new(reader);
        let (mut lines, mut writer) = (BufReader::new(reader).lines(), Box::new(writer));
        writer.write_all(format!("{INITIALIZE}\n").as_bytes()).await.context(Disconnected)?;
        timeout(DEADLINE, next_response(&mut lines)).await.context("no handshake")??.context(Disconnected)?;
        writer.write_all(format!("{INITIALIZED}\n").as_bytes()).await.context(Disconnected)?;
        Ok(Self::Stream { lines, writer })
    }

    pub(crate) async fn on_http(address: &str, token: &str) -> Result<Self> {
        let mut session = http::Session::connect(address, token).await?;
        session.post(INITIALIZE.into()).await?;
        session.post(INITIALIZED.into()).await?;
        Ok(Self::Http(session))
    }

    /// Makes the calls, all at once on a stream, and adds each answer to `answers` as it comes.
    pub(crate) async fn exchange(&mut self, calls: &[Call], answers: &mut Vec<Answer>) -> Result<()> {
        let mut open: HashMap<Tag, &Call> = calls.iter().map(|call| (call.tag, call)).collect();
        let exchange = async {
            match self {
                Self::Stream { lines, writer } => {
                    let requests: String = calls.iter().map(|call| call.request() + "\n").collect();
                    let write = async { writer.write_all(requests.as_bytes()).await.context(Disconnected) };
                    let read = async {
                        while !open.is_empty() {
                            answers.push(settle(
                                &mut open,
                                &next_response(lines).await?.context(Disconnected)?,
                            )?);
                        }
                        Ok(())
                    };
                    tokio::try_join!(write, read)?;
                }
                Self::Http(session) => {
                    for call in calls {
                        for message in session.post(call.request()).await?.iter().filter(|it| is_response(it))
                        {
                            answers.push(settle(&mut open, message)?);
                        }
                    }
                }
            }
            anyhow::Ok(())
        };
        timeout(DEADLINE, exchange).await.unwrap_or(Ok(()))?;
        anyhow::ensure!(open.is_empty(), "calls {:?} got no answer", open.keys());
        Ok(())
    }

    pub(crate) async fn call(&mut self, call: Call, answers: &mut Vec<Answer>) -> Result<Answer> {
        self.exchange(&[call], answers).await?;
        answers.last().copied().context("no answer")
    }

    /// Ends the session, and checks that no answer follows.
    pub(crate) async fn close(self) -> Result<()> {
        match self {
            Self::Stream { mut lines, writer } => {
                drop(writer);
                let late =
                    timeout(DEADLINE, next_response(&mut lines)).await.context("no end of output")??;
                late.map_or(Ok(()), |response| settle(&mut HashMap::new(), &response).map(drop))
            }
            Self::Http(session) => session.delete().await,
        }
    }
}

fn settle(open: &mut HashMap<Tag, &Call>, response: &Value) -> Result<Answer> {
    let call = response["id"].as_u64().and_then(|id| open.remove(&id));
    call.with_context(|| format!("a second answer, or one to no request: {response}"))?.answered(response)
}

fn is_response(message: &Value) -> bool {
    message.get("method").is_none()
}

async fn next_response(lines: &mut Lines<impl AsyncBufReadExt + Unpin>) -> Result<Option<Value>> {
    while let Some(line) = lines.next_line().await.context(Disconnected)? {
        match serde_json::from_str(&line) {
            Ok(message) if is_response(&message) => return Ok(Some(message)),
            Ok(_) => {}
            Err(error) if error.is_eof() => return Err(error).context(Disconnected),
            Err(error) => return Err(error).context(format!("not JSON: {line:.200}")),
        }
    }
    Ok(None)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::call::Expected;

    /// Makes one `echo` call to a peer that sends these responses to it and then hangs up.
    async fn converse(responses: impl Fn(&Call) -> Vec<Value>) -> Result<()> {
        let call = Call::echo("fx", Expected::Success);
        let said = [json!({"id": 0, "result": {}})].into_iter().chain(responses(&call));
        let said = std::io::Cursor::new(said.map(|message| format!("{message}\n")).collect::<String>());
        let mut client = Client::on_stream(said, tokio::io::sink()).await?;
        client.call(call, &mut Vec::new()).await?;
        client.close().await
    }

    #[tokio::test]
    async fn only_exactly_one_fitting_answer_passes() {
        let echo = |id: Tag, of: &Call| json!({"id": id, "result": {"content": [{"text": of.request()}]}});
        let other = Call::echo("fx", Expected::Success);
        converse(|call| vec![echo(call.tag, call)]).await.unwrap();
        for (outcome, complaint) in [
            (converse(|_| vec![]).await, "ended"),
            (converse(|call| vec![echo(call.tag, call); 2]).await, "a second answer"),
            (converse(|call| vec![echo(call.tag, &other)]).await, "got the answer to"),
            (converse(|call| vec![json!({"id": call.tag, "error": {}})]).await, "was due a Success"),
        ] {
            assert!(outcome.unwrap_err().to_string().contains(complaint), "{complaint}");
        }
    }
}
