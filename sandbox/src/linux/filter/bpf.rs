//! Compiles an ordered list of rules to a seccomp program.
//!
//! The `seccompiler` crate cannot do this: it has one action per filter, and none that notifies.

use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGT, BPF_JMP, BPF_LD, BPF_RET, BPF_W, c_long, sock_filter,
};

#[cfg(target_arch = "x86_64")]
const AUDIT_ARCH: u32 = 0xC000_003E;
#[cfg(target_arch = "aarch64")]
const AUDIT_ARCH: u32 = 0xC000_00B7;

/// The highest call number that the rules take into account. x32 calls lie above it.
const LAST_KNOWN_CALL: u32 = 469;

// Offsets in `seccomp_data`. Both architectures store the low half of an argument first.
const NUMBER: u32 = 0;
const ARCH: u32 = 4;
const ARGUMENTS: u32 = 16;

#[derive(Clone, Copy)]
pub(super) enum Verdict {
    Allow,
    Refuse(i32),
    /// Hand the call to the keeper.
    Notify,
}

/// A test of an argument's low 32 bits, which are all that the kernel reads of an `int`.
#[derive(Clone, Copy)]
pub(super) struct ArgumentTest {
    argument: u32,
    mask: u32,
    value: u32,
    equal: bool,
}

pub(super) fn masked(argument: u32, mask: i32, value: i32) -> ArgumentTest {
    ArgumentTest { argument, mask: mask.cast_unsigned(), value: value.cast_unsigned(), equal: true }
}

pub(super) fn is(argument: u32, value: i32) -> ArgumentTest {
    masked(argument, -1, value)
}

pub(super) fn is_not(argument: u32, value: i32) -> ArgumentTest {
    ArgumentTest { equal: false, ..is(argument, value) }
}

pub(super) fn has(argument: u32, flags: i32) -> ArgumentTest {
    masked(argument, flags, flags)
}

/// The first rule that matches decides; a call that matches none is allowed.
pub(super) struct Program(Vec<sock_filter>);

impl Program {
    pub(super) fn new() -> Self {
        let unknown = decide(Verdict::Refuse(libc::ENOSYS));
        Self(vec![
            load(ARCH),
            jump(BPF_JEQ, AUDIT_ARCH, 1, 0),
            unknown,
            load(NUMBER),
            jump(BPF_JGT, LAST_KNOWN_CALL, 0, 1),
            unknown,
        ])
    }

    pub(super) fn each(&mut self, calls: &[c_long], verdict: Verdict) {
        for &call in calls {
            self.0.extend([jump(BPF_JEQ, call as u32, 0, 1), decide(verdict)]);
        }
    }

    /// A rule that matches when all of its few tests pass.
    pub(super) fn when(&mut self, call: c_long, tests: &[ArgumentTest], verdict: Verdict) {
        // Each test takes three instructions; then come the verdict, and a reload of the call's number.
        let mut left = 3 * tests.len() as u8;
        self.0.push(jump(BPF_JEQ, call as u32, 0, left + 2));
        for test in tests {
            left -= 3;
            let (if_equal, otherwise) = if test.equal { (0, left + 1) } else { (left + 1, 0) };
            self.0.extend([
                load(ARGUMENTS + 8 * test.argument),
                statement(BPF_ALU | BPF_AND, test.mask),
                jump(BPF_JEQ, test.value, if_equal, otherwise),
            ]);
        }
        self.0.extend([decide(verdict), load(NUMBER)]);
    }

    pub(super) fn finish(mut self) -> Vec<sock_filter> {
        self.0.push(decide(Verdict::Allow));
        self.0
    }
}

fn statement(code: u32, k: u32) -> sock_filter {
    sock_filter { code: code as u16, jt: 0, jf: 0, k }
}

fn load(offset: u32) -> sock_filter {
    statement(BPF_LD | BPF_W | BPF_ABS, offset)
}

fn jump(comparison: u32, value: u32, jt: u8, jf: u8) -> sock_filter {
    sock_filter { jt, jf, ..statement(BPF_JMP | comparison, value) }
}

fn decide(verdict: Verdict) -> sock_filter {
    let action = match verdict {
        Verdict::Allow => libc::SECCOMP_RET_ALLOW,
        Verdict::Refuse(errno) => libc::SECCOMP_RET_ERRNO | errno.cast_unsigned(),
        Verdict::Notify => libc::SECCOMP_RET_USER_NOTIF,
    };
    statement(BPF_RET, action)
}
