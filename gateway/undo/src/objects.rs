//! The content store: a bare git repository that holds only blobs, and reads no settings but its own.

use std::collections::HashSet;
use std::fs;
use std::io::{self, BufRead, BufReader, BufWriter, ErrorKind, Read, Write};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdin, ChildStdout, Command, Stdio};

use ic_base::files::{PRIVATE, create_private_folder, replace};

/// Each snapshot that changes anything adds a pack, and git slows down with many.
const MAX_PACKS: usize = 50;
const MAX_COMPLAINT_BYTES: u64 = 1024;

/// Git's name for some content, in hexadecimal.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ObjectId(pub(crate) [u8; 40]);

impl ObjectId {
    pub(crate) fn parse(text: &[u8]) -> Option<Self> {
        text.try_into().ok().filter(|_| text.iter().all(u8::is_ascii_hexdigit)).map(Self)
    }

    pub(crate) fn to_text(self) -> String {
        String::from_utf8_lossy(&self.0).into_owned()
    }
}

#[derive(Clone)]
pub(crate) struct Objects {
    pub(crate) git: PathBuf,
    pub(crate) folder: PathBuf,
}

impl Objects {
    /// Makes the least that git takes for a repository.
    pub(crate) fn create(&self) -> io::Result<()> {
        if self.folder.join("HEAD").exists() {
            return Ok(());
        }
        create_private_folder(self.packs())?;
        create_private_folder(self.folder.join("refs"))?;
        replace(&self.folder.join("HEAD"), "ref: refs/heads/main\n", PRIVATE)
    }

    fn packs(&self) -> PathBuf {
        self.folder.join("objects/pack")
    }

    fn pack_files(&self) -> impl Iterator<Item = PathBuf> + use<> {
        fs::read_dir(self.packs()).into_iter().flatten().flatten().map(|entry| entry.path())
    }

    pub(crate) fn command(&self, arguments: &[&str]) -> Command {
        let mut git = Command::new(&self.git);
        git.args(arguments).current_dir(&self.folder).env_clear().env("GIT_DIR", &self.folder);
        git.envs([
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("GIT_CONFIG_GLOBAL", "/dev/null"),
            ("PATH", "/usr/bin:/bin"),
        ]);
        // A key that was pressed to stop the agent must not stop git too.
        git.process_group(0);
        git
    }

    /// Large files are seldom worth the time that compressing them takes.
    pub(crate) fn writer(&self, compresses: bool) -> ObjectWriter<'_> {
        ObjectWriter { objects: self, compresses, git: None }
    }

    pub(crate) fn reader(&self) -> io::Result<ObjectReader> {
        Conversation::start(self.command(&["cat-file", "--batch"])).map(ObjectReader)
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.pack_files().filter_map(|file| file.metadata().ok()).map(|found| found.len()).sum()
    }

    /// Merges the small packs once there are many. It drops no object.
    pub(crate) fn merge_packs(&self) -> io::Result<()> {
        if self.pack_files().filter(|file| file.extension().is_some_and(|it| it == "pack")).count()
            <= MAX_PACKS
        {
            return Ok(());
        }
        let arguments = ["repack", "-dqn", "--geometric=2", "--window=0", "--no-write-bitmap-index"];
        Conversation::start(self.command(&arguments))?.finish().map(drop)
    }

    /// Copies these objects into a new pack, and then removes every other.
    pub(crate) fn keep_only(&self, ids: &HashSet<ObjectId>) -> io::Result<()> {
        let mut git =
            Conversation::start(self.command(&["pack-objects", "-q", "--window=0", "objects/pack/pack"]))?;
        git.talk(|input, _| ids.iter().try_for_each(|id| input.write_all(&[&id.0[..], b"\n"].concat())))?;
        let name = ObjectId::parse(git.finish()?.trim_ascii()).ok_or(ErrorKind::InvalidData)?;
        let kept = format!("pack-{}", name.to_text());
        self.pack_files().filter(|file| file.file_stem() != Some(kept.as_ref())).try_for_each(fs::remove_file)
    }
}

/// Adds objects, which are there to read once it has finished. Git starts with the first.
pub(crate) struct ObjectWriter<'a> {
    objects: &'a Objects,
    compresses: bool,
    git: Option<Conversation>,
}

impl ObjectWriter<'_> {
    /// `None` if `content` cannot be read, or has fewer bytes than `size`. An error is the store's own.
    pub(crate) fn add(&mut self, content: impl Read, size: u64) -> io::Result<Option<ObjectId>> {
        let git = match &mut self.git {
            Some(git) => git,
            none => {
                let level = format!("pack.compression={}", u8::from(self.compresses));
                let mut command = self.objects.command(&["-c", &level, "-c", "fastimport.unpackLimit=0"]);
                command.args(["fast-import", "--quiet", "--depth=0", "--big-file-threshold=1m"]);
                // Otherwise glibc returns zlib's memory to the kernel after each file, which triples the time.
                command.env("MALLOC_TRIM_THRESHOLD_", "16777216");
                none.insert(Conversation::start(command)?)
            }
        };
        git.talk(|input, output| {
            write!(input, "blob\nmark :1\ndata {size}\n")?;
            let (mut content, mut missing, mut chunk) = (content.take(size), size, [0; 16 << 10]);
            while let Ok(count @ 1..) = content.read(&mut chunk) {
                input.write_all(&chunk[..count])?;
                missing -= count as u64;
            }
            io::copy(&mut io::repeat(0).take(missing), input)?;
            input.write_all(b"\nget-mark :1\n")?;
            input.flush()?;
            let mut line = [0; 41];
            output.read_exact(&mut line)?;
            let id = ObjectId::parse(&line[..40]).ok_or(ErrorKind::InvalidData)?;
            Ok((missing == 0).then_some(id))
        })
    }

    pub(crate) fn finish(self) -> io::Result<()> {
        self.git.map_or(Ok(()), |git| git.finish().map(drop))
    }
}

pub struct ObjectReader(Conversation);

impl ObjectReader {
    /// Lets `consume` read the object. One that ends early is an error to it.
    pub(crate) fn with<T>(
        &mut self,
        id: ObjectId,
        consume: impl FnOnce(&mut dyn Read) -> io::Result<T>,
    ) -> io::Result<T> {
        self.0.talk(|input, output| {
            input.write_all(&[&id.0[..], b"\n"].concat())?;
            input.flush()?;
            let mut header = String::new();
            output.read_line(&mut header)?;
            let Some(size) = header.split_whitespace().nth(2).and_then(|size| size.parse().ok()) else {
                return Ok(Err(io::Error::other("its content is missing from the snapshot")));
            };
            let mut content = Exact(output.by_ref().take(size));
            let outcome = consume(&mut content);
            io::copy(&mut content, &mut io::sink())?;
            output.read_exact(&mut [0])?;
            Ok(outcome)
        })?
    }

    pub(crate) fn read(&mut self, id: ObjectId) -> io::Result<Vec<u8>> {
        self.with(id, |content| {
            let mut bytes = Vec::new();
            content.read_to_end(&mut bytes).map(|_| bytes)
        })
    }
}

struct Exact<R>(io::Take<R>);

impl<R: Read> Read for Exact<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        match self.0.read(buffer)? {
            0 if self.0.limit() > 0 && !buffer.is_empty() => Err(ErrorKind::UnexpectedEof.into()),
            count => Ok(count),
        }
    }
}

/// A running git, which is killed if it is dropped unfinished.
pub(crate) struct Conversation {
    child: Child,
    input: Option<BufWriter<ChildStdin>>,
    output: BufReader<ChildStdout>,
    /// A file, because nobody reads a pipe while git runs.
    complaints: tempfile::NamedTempFile,
}

impl Conversation {
    pub(crate) fn start(mut git: Command) -> io::Result<Self> {
        let complaints = tempfile::NamedTempFile::new_in(git.get_current_dir().unwrap_or(Path::new("/")))?;
        let mut child =
            git.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(complaints.reopen()?).spawn()?;
        let output = BufReader::new(child.stdout.take().ok_or(ErrorKind::BrokenPipe)?);
        Ok(Self { input: child.stdin.take().map(BufWriter::new), output, child, complaints })
    }

    pub(crate) fn talk<T>(
        &mut self,
        exchange: impl FnOnce(&mut BufWriter<ChildStdin>, &mut BufReader<ChildStdout>) -> io::Result<T>,
    ) -> io::Result<T> {
        let input = self.input.as_mut().ok_or(ErrorKind::BrokenPipe)?;
        exchange(input, &mut self.output).map_err(|error| self.failure(error))
    }

    /// Returns the rest of its output.
    fn finish(mut self) -> io::Result<Vec<u8>> {
        self.talk(|input, _| input.flush())?;
        self.input = None;
        let mut rest = Vec::new();
        self.output.read_to_end(&mut rest)?;
        let status = self.child.wait()?;
        if status.success() { Ok(rest) } else { Err(self.failure(status)) }
    }

    fn failure(&self, otherwise: impl ToString) -> io::Error {
        let said =
            ic_base::files::read_start(self.complaints.path(), MAX_COMPLAINT_BYTES).unwrap_or_default();
        let cause =
            String::from_utf8_lossy(&said).lines().next().map_or(otherwise.to_string(), str::to_owned);
        io::Error::other(format!("git failed: {cause}"))
    }
}

impl Drop for Conversation {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
