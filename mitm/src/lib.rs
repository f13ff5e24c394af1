//! The checked dialer and the egress proxy.
