//! The cost of filtering a 30 MB npm document. One client fetches it directly, and under `run` through the gate.

use std::fs;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value, json};

use crate::measure::percentile;
use crate::stage::Stage;

const DOCUMENT_BYTES: usize = 30_000_000;
/// Every hundredth version is held, and so is the latest.
const HELD_EVERY: usize = 100;
const ROUNDS: usize = 7;

pub(crate) fn run(stage: &Stage) -> Result<()> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let address = listener.local_addr()?.to_string();
    let (document, versions) = document(&address);
    let (size, held) = (document.len() as f64, versions.div_ceil(HELD_EVERY));
    std::thread::spawn(move || {
        listener.incoming().flatten().for_each(|stream| drop(serve(stream, &document)))
    });
    let registries = json!({"npm": format!("http://{address}"), "pypi": [], "cargo": [], "apt": []});
    fs::create_dir_all(stage.path("user/.ironcurtain"))?;
    let settings = json!({"packageInstall": {"registries": registries}});
    fs::write(stage.path("user/.ironcurtain/config.json"), settings.to_string())?;

    let mut direct = Client::start(Command::new(stage.program("ic-bench")), &address)?;
    let mut gateway = stage.launcher("ic-gateway");
    gateway.args(["run", "--approvals=deny", "--"]).arg(stage.program("ic-bench"));
    // Its summary names every held version that it can.
    gateway.stderr(Stdio::null());
    let mut gated = Client::start(gateway, &address)?;
    let idle = gated.memory("VmRSS:")?;
    let (mut samples, mut growth) = ([const { Vec::new() }; 3], None);
    for round in 0..ROUNDS {
        // A new name is not in the cache.
        let path = format!("/big-{round}");
        samples[0].push(direct.fetch(&path, versions)?);
        samples[1].push(gated.fetch(&path, versions - held)?);
        samples[2].push(gated.fetch(&path, versions - held)?);
        growth = growth.or(Some(gated.memory("VmHWM:")? - idle));
    }
    let (growth, peak) = (growth.unwrap_or_default(), gated.memory("VmHWM:")? - idle);

    let medians = samples.map(|mut samples| percentile(&mut samples, 50).as_secs_f64() * 1e3);
    println!(
        "\n| {:.0} MB of npm metadata, {held} of {versions} versions held | Median, ms | Added, ms | Ratio |",
        size / 1e6
    );
    println!("|---|---|---|---|");
    for (route, median) in ["Direct", "Gate", "Gate, from its cache"].into_iter().zip(medians) {
        println!("| {route} | {median:.1} | {:.1} | {:.2} |", median - medians[0], median / medians[0]);
    }
    println!(
        "\nThe gateway's peak RSS grew by {:.2} times the document for the first, and by {:.0} MB for all {ROUNDS}.",
        growth / size,
        peak / 1e6
    );
    Ok(())
}

/// Manifests of many short strings, as real ones are. Also returns how many there are.
fn document(address: &str) -> (String, usize) {
    let table = |prefix: &str, count: usize| -> Map<_, _> {
        (0..count).map(|at| (format!("{prefix}-{at}"), json!(format!("^{at}.2.3")))).collect()
    };
    let manifest = |version: &str| {
        json!({
            "name": "big", "version": version, "description": "A package with a \"long\" history, née small",
            "scripts": table("task", 10), "dependencies": table("library", 20),
            "devDependencies": table("@types/tool", 40),
            "maintainers": vec![json!({"name": "someone", "email": "someone@example.com"}); 6],
            "dist": {
                "tarball": format!("http://{address}/big/-/big-{version}.tgz"), "fileCount": 120,
                "integrity": format!("sha512-{}==", "A".repeat(86)), "signatures": [{"sig": "B".repeat(96)}],
            },
        })
    };
    let count = DOCUMENT_BYTES / manifest("1.10000.0").to_string().len();
    let (mut versions, mut time) = (Map::new(), Map::new());
    for minor in 0..count {
        let (version, is_held) = (format!("1.{minor}.0"), (count - 1 - minor).is_multiple_of(HELD_EVERY));
        time.insert(
            version.clone(),
            json!(if is_held { "2999-01-01T00:00:00.000Z" } else { "2020-01-01T00:00:00.000Z" }),
        );
        versions.insert(version.clone(), manifest(&version));
    }
    let mut document = json!({"name": "big", "dist-tags": {"latest": format!("1.{}.0", count - 1)}});
    (document["versions"], document["time"]) = (Value::from(versions), Value::from(time));
    (document.to_string(), count)
}

fn serve(mut stream: TcpStream, document: &str) -> Result<()> {
    let head: Vec<_> =
        BufReader::new(&stream).lines().map_while(Result::ok).take_while(|it| !it.is_empty()).collect();
    let is_known = head.first().is_some_and(|line| line.starts_with("GET /big-"));
    let (status, content) = if is_known { ("200 OK", document) } else { ("404 Not Found", "") };
    let head = format!("HTTP/1.1 {status}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", content.len());
    stream.write_all(head.as_bytes())?;
    Ok(stream.write_all(content.as_bytes())?)
}

struct Client(Child, BufReader<ChildStdout>);

impl Client {
    fn start(mut command: Command, address: &str) -> Result<Self> {
        let mut child = command
            .args(["metadata-client", address])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let output = BufReader::new(child.stdout.take().context("no stdout")?);
        let mut client = Self(child, output);
        client.fetch("/none", 0)?;
        Ok(client)
    }

    fn fetch(&mut self, path: &str, want: usize) -> Result<Duration> {
        writeln!(self.0.stdin.as_mut().context("no stdin")?, "{path}")?;
        let mut line = String::new();
        self.1.read_line(&mut line)?;
        let (seconds, versions): (f64, usize) = serde_json::from_str(&line).context("the client ended")?;
        ensure!(versions == want, "{path} lists {versions} versions, not {want}");
        Ok(Duration::from_secs_f64(seconds))
    }

    /// In bytes. Under `run`, the process is the gateway.
    fn memory(&self, field: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0.id()))?;
        let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
        Ok(value.context("no such field")?.trim().parse::<f64>()? * 1024.0)
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        // This closes its input, at which it ends.
        let _ = self.0.wait();
    }
}

/// For each path on stdin, prints how long the answer took and how many versions it lists.
pub(crate) fn client(address: &str) -> Result<()> {
    let mut answer = Vec::with_capacity(2 * DOCUMENT_BYTES);
    for path in std::io::stdin().lines() {
        let request = format!("GET {} HTTP/1.1\r\nHost: {address}\r\nConnection: close\r\n\r\n", path?);
        answer.clear();
        let began = Instant::now();
        let mut stream = TcpStream::connect(address)?;
        stream.write_all(request.as_bytes())?;
        stream.read_to_end(&mut answer)?;
        let seconds = began.elapsed().as_secs_f64();
        println!("{}", json!([seconds, str::from_utf8(&answer)?.matches("\"tarball\"").count()]));
    }
    Ok(())
}
