//! Lists test functions with their names, since this binary has no test harness to find them.

pub(crate) type Test = (&'static str, fn());

macro_rules! tests {
    ($($test:ident),* $(,)?) => {
        pub(crate) const TESTS: &[$crate::list::Test] = &[$((stringify!($test), $test)),*];
    };
}

pub(crate) use tests;
