//! The program that runs inside the sandbox. It follows a script of steps separated by `;`.
//!
//! It exits with 0 if every step worked, and with 1 at the first that did not.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream, UdpSocket};
use std::os::fd::AsRawFd;
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{PermissionsExt, chown, symlink};
use std::os::unix::net::{self as unix, UnixDatagram, UnixStream};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio, exit};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU8};
use std::time::{Duration, UNIX_EPOCH};
use std::{env, thread};

use ic_sandbox::{Confinement, Event};
use nix::sys::signal::SigSet;
use rustix::fs::{CWD, Mode, OFlags, RenameFlags, ResolveFlags, XattrFlags};
use rustix::mount::MountFlags;
use rustix::net::{AddressFamily, SendFlags, SocketAddrUnix, SocketFlags, SocketType};
use rustix::process::{DumpableBehavior, PTracer};

use crate::raw::{address, address_mut, call};
use crate::scene::launch;

const SIGNAL: usize = libc::SIGUSR1 as usize;

pub(crate) fn run(script: &str) {
    for step in script.split(';') {
        let words: Vec<&str> = step.split_whitespace().collect();
        if let Err(error) = perform(&words) {
            eprintln!("{step}: {error}");
            exit(1);
        }
    }
}

fn perform(words: &[&str]) -> io::Result<()> {
    match words {
        ["not", rest @ ..] => perform(rest).map_or(Ok(()), |()| Err(io::Error::other("it worked"))),
        // The steps are joined by commas.
        ["repeat", count, steps @ ..] => (0..number(count)).try_for_each(|_| {
            steps.join(" ").split(',').try_for_each(|step| perform(&Vec::from_iter(step.split_whitespace())))
        }),
        ["file", rest @ ..] => file(rest),
        ["net", rest @ ..] => net(rest),
        ["process", rest @ ..] => process(rest),
        ["kernel", rest @ ..] => kernel(rest).map(drop),
        _ => panic!("unknown step {words:?}"),
    }
}

fn number(word: &str) -> usize {
    word.parse().unwrap()
}

fn file(words: &[&str]) -> io::Result<()> {
    let open = |path: &str, flags| Ok(rustix::fs::open(path, flags, Mode::from(0o666)).map(drop)?);
    let mode = |text| Permissions::from_mode(u32::from_str_radix(text, 8).unwrap());
    match *words {
        ["read", path] => io::stdout().write_all(&fs::read(path)?),
        ["open", path] => open(path, OFlags::RDONLY | OFlags::NOCTTY),
        ["enter", path] => env::set_current_dir(path),
        ["open-parents", name] => {
            open(&format!("/proc/{}/{name}", std::os::unix::process::parent_id()), OFlags::RDONLY)
        }
        ["read-by-proc", path] => {
            let file = rustix::fs::open(path, OFlags::PATH, Mode::empty())?;
            self::file(&["read", &format!("/dev/fd/{}", file.as_raw_fd())])
        }
        // Holds a location until told to go on, and only then reads it.
        ["read-later", path] => {
            let file = rustix::fs::open(path, OFlags::PATH, Mode::empty())?;
            process(&["say", "held"]).and_then(|()| process(&["wait"]))?;
            self::file(&["read", &format!("/proc/self/fd/{}", file.as_raw_fd())])
        }
        // Writes `early`, takes the steps that follow, and writes `late` through the same descriptor.
        ["hold", path, ref step @ ..] => {
            let mut held = File::create(path)?;
            held.write_all(b"early")?;
            file(step)?;
            held.write_all(b"late")
        }
        // Opens one of two names of equal length, between which another thread flips, and prints each new text.
        ["flip", first, second, rounds] => {
            let name: Vec<_> = first.bytes().chain([0]).map(AtomicU8::new).collect();
            let (done, mut seen) = (AtomicBool::new(false), BTreeSet::new());
            thread::scope(|scope| {
                scope.spawn(|| {
                    for text in [first, second].iter().cycle().take_while(|_| !done.load(Relaxed)) {
                        name.iter().zip(text.bytes()).for_each(|(slot, byte)| slot.store(byte, Relaxed));
                    }
                });
                for _ in 0..number(rounds) {
                    if let Ok(descriptor) =
                        call(libc::SYS_openat, [libc::AT_FDCWD as usize, address(&name[..])])
                    {
                        let mut text = [0_u8; 64];
                        let length = call(libc::SYS_read, [descriptor, address_mut(&mut text), text.len()]);
                        seen.insert(String::from_utf8_lossy(&text[..length.unwrap_or(0)]).into_owned());
                        call(libc::SYS_close, [descriptor]).unwrap();
                    }
                }
                done.store(true, Relaxed);
            });
            seen.iter().try_for_each(|text| writeln!(io::stdout(), "{text}"))
        }
        ["list", path] => fs::read_dir(path).map(drop),
        ["stat", path] => fs::metadata(path).map(drop),
        ["capacity", path] => {
            let system = rustix::fs::statvfs(path)?;
            writeln!(io::stdout(), "{}", system.f_blocks * system.f_frsize)
        }
        ["write", path, text] => fs::write(path, text),
        ["create", path, text] => File::create_new(path)?.write_all(text.as_bytes()),
        ["append", path, text] => File::options().append(true).open(path)?.write_all(text.as_bytes()),
        ["mkdir", path] => fs::create_dir_all(path),
        ["remove", path] => fs::remove_file(path),
        ["remove-all", path] => fs::remove_dir_all(path),
        ["move", from, to] => fs::rename(from, to),
        ["exchange", a, b] => Ok(rustix::fs::renameat_with(CWD, a, CWD, b, RenameFlags::EXCHANGE)?),
        ["link", from, to] => fs::hard_link(from, to),
        ["symlink", target, path] => symlink(target, path),
        ["chmod", path, bits] => fs::set_permissions(path, mode(bits)),
        ["fchmod", path, bits] => File::open(path)?.set_permissions(mode(bits)),
        ["chmod-by-proc", path, bits] => {
            let file = rustix::fs::open(path, OFlags::PATH, Mode::empty())?;
            fs::set_permissions(format!("/proc/self/fd/{}", file.as_raw_fd()), mode(bits))
        }
        ["chown", path] => chown(path, Some(rustix::process::getuid().as_raw()), None),
        ["backdate", path] => File::open(path)?.set_modified(UNIX_EPOCH + Duration::from_secs(1000)),
        ["xattr", path] => Ok(rustix::fs::setxattr(path, "user.mark", b"x", XattrFlags::empty())?),
        ["chattr", path] => {
            let file = File::open(path)?;
            Ok(rustix::fs::ioctl_setflags(
                &file,
                rustix::fs::ioctl_getflags(&file)? | rustix::fs::IFlags::NODUMP,
            )?)
        }
        ["truncate", path] => {
            call(libc::SYS_truncate, [address(CString::new(path)?.as_bytes_with_nul()), 0]).map(drop)
        }
        ["open-truncating", path] => open(path, OFlags::RDONLY | OFlags::TRUNC),
        ["open-truncating-modeless", path] => open(path, OFlags::WRONLY | OFlags::RDWR | OFlags::TRUNC),
        ["openat2-truncating", path] => {
            Ok(rustix::fs::openat2(CWD, path, OFlags::TRUNC, Mode::empty(), ResolveFlags::empty())
                .map(drop)?)
        }
        ["write-descriptor", descriptor] => {
            call(libc::SYS_write, [number(descriptor), address(b"x"), 1]).map(drop)
        }
        // Swaps `name` between a folder of ours and a link to `target`, while using the file in it.
        ["race", name, target, rounds] => {
            fs::create_dir(name)?;
            symlink(target, "other")?;
            let (swapped, inner) = (name.to_owned(), format!("{name}/file"));
            thread::spawn(move || while file(&["exchange", &swapped, "other"]).is_ok() {});
            for _ in 0..number(rounds) {
                let _ = (
                    fs::write(&inner, "raced"),
                    file(&["chmod", &inner, "666"]),
                    file(&["truncate", &inner]),
                );
                let _ = fs::rename(&inner, "taken");
            }
            Ok(())
        }
        _ => panic!("unknown step {words:?}"),
    }
}

/// Sends a greeting, and prints the answer.
fn converse(mut stream: impl Read + Write) -> io::Result<()> {
    stream.write_all(b"ping")?;
    io::copy(&mut stream, &mut io::stdout()).map(drop)
}

fn net(words: &[&str]) -> io::Result<()> {
    let inet = |text: &str| text.parse::<SocketAddr>().unwrap();
    let proxy = || {
        env::var("HTTPS_PROXY").map(|url| inet(url.trim_start_matches("http://"))).map_err(io::Error::other)
    };
    let send_from_pair = |kind, path: &str| {
        let pair = rustix::net::socketpair(AddressFamily::UNIX, kind, SocketFlags::empty(), None)?;
        Ok(rustix::net::sendto(pair.0, b"x", SendFlags::empty(), &SocketAddrUnix::new(path)?).map(drop)?)
    };
    match *words {
        ["tcp", to] => TcpStream::connect(to).map(drop),
        ["tcp-again", to] => {
            let socket = rustix::net::socket(AddressFamily::INET, SocketType::STREAM, None)?;
            let _ = rustix::net::connect_unspec(&socket);
            Ok(rustix::net::connect(&socket, &inet(to))?)
        }
        ["tcp-bound", to] => {
            let socket = rustix::net::socket(AddressFamily::INET, SocketType::STREAM, None)?;
            rustix::net::bind(&socket, &inet("127.0.0.1:0"))?;
            Ok(rustix::net::connect(&socket, &inet(to))?)
        }
        // Listens, connects to itself, and prints what arrives.
        ["echo", at] => {
            let listener = TcpListener::bind(at)?;
            TcpStream::connect(("127.0.0.1", listener.local_addr()?.port()))?.write_all(b"ping")?;
            io::copy(&mut listener.accept()?.0, &mut io::stdout()).map(drop)
        }
        ["echo-unix", path] => {
            let listener = unix::UnixListener::bind(path)?;
            UnixStream::connect(path)?.write_all(b"ping")?;
            io::copy(&mut listener.accept()?.0, &mut io::stdout()).map(drop)
        }
        // Returns the greeting of one client.
        ["answer", at] => {
            let listener = TcpListener::bind(at)?;
            println!("listening");
            let (mut client, mut greeting) = (listener.accept()?.0, [0; 4]);
            client.read_exact(&mut greeting).and_then(|()| client.write_all(&greeting))
        }
        ["mptcp", to] => {
            let socket = rustix::net::socket(
                AddressFamily::INET,
                SocketType::STREAM,
                Some(rustix::net::ipproto::MPTCP),
            )?;
            Ok(rustix::net::connect(&socket, &inet(to))?)
        }
        ["fast-open", to] => {
            let socket = rustix::net::socket(AddressFamily::INET, SocketType::STREAM, None)?;
            let flags = SendFlags::from_bits_retain(libc::MSG_FASTOPEN.cast_unsigned());
            Ok(rustix::net::sendto(&socket, b"x", flags, &inet(to)).map(drop)?)
        }
        ["udp", to] => UdpSocket::bind("127.0.0.1:0")?.send_to(b"x", to).map(drop),
        ["unix", path] => UnixStream::connect(path).map(drop),
        ["abstract", name] => {
            UnixStream::connect_addr(&unix::SocketAddr::from_abstract_name(name)?).map(drop)
        }
        ["datagram", path] => UnixDatagram::unbound()?.send_to(b"x", path).map(drop),
        ["datagram-pair", path] => send_from_pair(SocketType::DGRAM, path),
        ["raw-pair", path] => send_from_pair(SocketType::RAW, path),
        ["listen"] => {
            let listener = TcpListener::bind("127.0.0.1:0")?;
            println!("{}", listener.local_addr()?);
            process(&["wait"])
        }
        ["talk", to] => converse(TcpStream::connect(to)?),
        ["talk-unix", path] => converse(UnixStream::connect(path)?),
        ["talk-proxy"] => converse(TcpStream::connect(proxy()?)?),
        ["talk-proxy-on-first-of", count] => {
            let open = |_| rustix::net::socket(AddressFamily::INET, SocketType::STREAM, None);
            let mut sockets = (0..number(count)).map(open).collect::<Result<Vec<_>, _>>().unwrap();
            rustix::net::connect(&sockets[0], &proxy()?)?;
            converse(TcpStream::from(sockets.remove(0)))
        }
        ["look-up-many", count] => (0..number(count)).try_for_each(|index| {
            std::net::ToSocketAddrs::to_socket_addrs(&format!("n{index}.test:80")).map(drop)
        }),
        _ => panic!("unknown step {words:?}"),
    }
}

fn process(words: &[&str]) -> io::Result<()> {
    let again = |script: &str| {
        let mut command = Command::new("/proc/self/exe");
        command.args(["--fixture", script]);
        command
    };
    match *words {
        ["say", word] => println!("{word}"),
        ["exit", code] => exit(number(code) as i32),
        ["environment"] => env::vars().for_each(|(name, value)| println!("{name}={value}")),
        ["wait"] => drop(io::stdin().lock().read_line(&mut String::new())?),
        // Makes a terminal, closes it, and prints the name that it had.
        ["terminal"] => {
            let name = nix::unistd::ttyname(&nix::pty::openpty(None, None)?.slave)?;
            println!("{}", name.display());
        }
        ["open-named"] => file(&["open", io::read_to_string(io::stdin())?.trim()])?,
        ["sleep"] => thread::sleep(Duration::from_secs(120)),
        ["nap", milliseconds] => thread::sleep(Duration::from_millis(number(milliseconds) as u64)),
        ["block-signals"] => SigSet::all().thread_block()?,
        ["await-signal"] => println!("{}", SigSet::all().wait()?),
        ["allow-tracing"] => drop(rustix::process::set_ptracer(PTracer::Any)),
        ["hide-memory"] => rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?,
        ["show-address"] => println!("{}", address(&SIGNAL)),
        ["leave-session"] => drop(rustix::process::setsid()?),
        ["mount-proc"] => rustix::mount::mount("proc", "/proc", "proc", MountFlags::empty(), None)?,
        // The middle process exits at once, and leaves one in a session of its own.
        ["daemonize"] => drop(again("process start-daemon").status()?),
        ["start-daemon"] => drop(
            again("process leave-session; process block-signals; process say daemon; process sleep")
                .spawn()?,
        ),
        ["signal-own-children"] => {
            for sign in [1, -1] {
                let mut child = again("process sleep").process_group(0).spawn()?;
                call(libc::SYS_kill, [(sign * child.id() as isize) as usize, libc::SIGKILL as usize])?;
                child.wait()?;
            }
        }
        ["open-many", count] => {
            drop((0..number(count)).map(|_| File::open("/dev/null")).collect::<io::Result<Vec<_>>>()?)
        }
        // Plays the gateway, for a script whose steps are joined by commas.
        ["gateway", confinement, ref script @ ..] => {
            let confinement: Option<Confinement> = serde_json::from_str(confinement)?;
            let launch = launch(&script.join(" ").replace(',', ";"), &env::current_dir()?, confinement);
            let (mut keeper, control) = launch.spawn(Stdio::inherit(), Stdio::inherit(), Stdio::inherit())?;
            match control.recv_timeout(Duration::MAX)? {
                Event::Started(enforced) => {
                    eprintln!("{enforced:?}");
                    enforced.gaps.iter().for_each(|gap| eprintln!("{gap}"));
                }
                other => eprintln!("{other:?}"),
            }
            return keeper.wait()?.success().then_some(()).ok_or(io::Error::other("it failed"));
        }
        _ => panic!("unknown step {words:?}"),
    }
    Ok(())
}

fn kernel(words: &[&str]) -> io::Result<usize> {
    let mut buffer = [0_u64; 32];
    let scratch = address_mut(&mut buffer);
    match *words {
        ["kill", pid] => call(libc::SYS_kill, [number(pid), SIGNAL]),
        ["kill-group", pid] => call(libc::SYS_kill, [number(pid).wrapping_neg(), SIGNAL]),
        ["kill-own-group"] => call(libc::SYS_kill, [0, SIGNAL]),
        ["kill-thread", pid] => call(libc::SYS_tgkill, [number(pid), number(pid), SIGNAL]),
        #[cfg(target_arch = "x86_64")]
        ["kill-32-bit", pid] => crate::raw::kill_32_bit(number(pid), SIGNAL),
        ["kill-by-pidfd", pid] => {
            call(libc::SYS_pidfd_send_signal, [call(libc::SYS_pidfd_open, [number(pid)])?, SIGNAL])
        }
        ["queue-signal", pid] => {
            let mut info = [0_i32; 32];
            info[2] = libc::SI_QUEUE;
            call(libc::SYS_rt_sigqueueinfo, [number(pid), SIGNAL, address(&info)])
        }
        ["signal-by-pipe", pid] => {
            let (reader, mut writer) = io::pipe()?;
            let descriptor = reader.as_raw_fd() as usize;
            call(libc::SYS_fcntl, [descriptor, libc::F_SETOWN as usize, number(pid)])?;
            call(libc::SYS_fcntl, [descriptor, libc::F_SETFL as usize, libc::O_ASYNC as usize])?;
            writer.write(b"x")
        }
        ["trace", pid] => call(libc::SYS_ptrace, [libc::PTRACE_SEIZE as usize, number(pid)]),
        ["read-memory", pid, at] => {
            let (local, remote) = ([scratch, 1], [number(at), 1]);
            call(libc::SYS_process_vm_readv, [number(pid), address(&local), 1, address(&remote), 1])
        }
        ["take-descriptor", pid] => {
            call(libc::SYS_pidfd_getfd, [call(libc::SYS_pidfd_open, [number(pid)])?, 0])
        }
        ["limit", pid] => call(libc::SYS_prlimit64, [number(pid), libc::RLIMIT_NOFILE as usize, scratch]),
        ["renice", pid] => call(libc::SYS_setpriority, [0, number(pid), 19]),
        ["renice-group", pid] => call(libc::SYS_setpriority, [1, number(pid), 19]),
        ["idle", pid] => {
            call(libc::SYS_sched_setscheduler, [number(pid), libc::SCHED_IDLE as usize, scratch])
        }
        ["attach-memory", id] => call(libc::SYS_shmat, [number(id)]),
        ["read-key", id] => call(libc::SYS_keyctl, [libc::KEYCTL_READ as usize, number(id), scratch, 16]),
        ["io-uring"] => call(libc::SYS_io_uring_setup, [1, scratch]),
        ["user-namespace"] => call(libc::SYS_unshare, [libc::CLONE_NEWUSER as usize]),
        // The upper half of the command is junk, which the kernel ignores and a filter must too.
        ["type"] => {
            let _ = call(libc::SYS_setsid, []);
            call(libc::SYS_ioctl, [0, libc::TIOCSCTTY as usize])?;
            // A kernel that has turned this off says EIO, which still shows that nothing else stood in the way.
            call(libc::SYS_ioctl, [0, libc::TIOCSTI as usize | 1 << 32, address(b"x")])
                .or_else(|error| if error.raw_os_error() == Some(libc::EIO) { Ok(0) } else { Err(error) })
        }
        _ => panic!("unknown step {words:?}"),
    }
}
