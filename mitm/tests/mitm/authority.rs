//! How the CA is made, kept and replaced.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use ic_mitm::Authority;
use rcgen::{BasicConstraints, CertificateParams, IsCa, KeyPair, KeyUsagePurpose};

#[test]
fn gateways_that_start_together_share_one_private_ca() {
    let home = tempfile::tempdir().unwrap();
    let folder = home.path().join("ca");
    let open = || Authority::open(&folder).unwrap().certificate_pem();
    let all: Vec<_> = std::thread::scope(|scope| {
        [(); 8].map(|()| scope.spawn(open)).map(|thread| thread.join().unwrap()).into()
    });
    assert_eq!(all, vec![open(); 8]);
    assert!(!all[0].contains("PRIVATE KEY"));
    let mode = |path| fs::metadata(path).unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(folder.clone()), mode(folder.join("gateway-ca.pem"))), (0o700, 0o600));

    fs::write(folder.join("gateway-ca.pem"), "cut short").unwrap();
    assert_ne!(open(), all[0]);
}

#[test]
fn ironcurtains_ca_is_used_only_if_strict_clients_would_accept_it() {
    type Change = fn(&mut CertificateParams, &mut KeyPair);
    let cases: [(&str, Change, bool); 5] = [
        ("sound", |_, _| (), true),
        ("no key usage", |params, _| params.key_usages.clear(), false),
        ("not a CA", |params, _| params.is_ca = IsCa::ExplicitNoCa, false),
        ("expired", |params, _| params.not_after = rcgen::date_time_ymd(2020, 1, 1), false),
        ("another key", |_, saved| *saved = KeyPair::generate().unwrap(), false),
    ];
    for (why, change, reused) in cases {
        let (folder, key) = (tempfile::tempdir().unwrap(), KeyPair::generate().unwrap());
        let (mut params, mut saved) =
            (CertificateParams::default(), KeyPair::from_pem(&key.serialize_pem()).unwrap());
        (params.is_ca, params.key_usages) =
            (IsCa::Ca(BasicConstraints::Unconstrained), vec![KeyUsagePurpose::KeyCertSign]);
        change(&mut params, &mut saved);
        let (certificate, file) =
            (params.self_signed(&key).unwrap().pem(), folder.path().join("ca-cert.pem"));
        fs::write(&file, &certificate).unwrap();
        fs::write(folder.path().join("ca-key.pem"), saved.serialize_pem()).unwrap();
        let used = Authority::open(folder.path()).unwrap().certificate_pem();
        assert_eq!(used.lines().eq(certificate.lines()), reused, "{why}");
        assert_eq!(fs::read_to_string(file).unwrap(), certificate, "{why}");
    }
}
