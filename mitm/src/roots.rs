//! Trusted roots as PEM, for the bundle that a sandbox gets.

use std::path::Path;

use rustls::pki_types::CertificateDer;
use rustls_native_certs::load_certs_from_paths;

/// The roots that this machine trusts, as PEM. Empty if the caller `has_read` their file already.
pub fn system_certificates(has_read: impl Fn(&Path) -> bool) -> String {
    // The probe would name `SSL_CERT_FILE` in place of the system's own file.
    let in_folder = |folder: &Path| ["ca-certificates.crt", "ca-bundle.crt"].map(|name| folder.join(name));
    let usual = openssl_probe::candidate_cert_dirs().flat_map(in_folder).find(|file| file.is_file());
    match usual.or_else(|| openssl_probe::probe().cert_file) {
        Some(file) if has_read(&file) => String::new(),
        Some(file) => certificates_in(&file),
        None => {
            let system = openssl_probe::probe();
            to_pem(load_certs_from_paths(None, system.cert_dir.first().map(|folder| &**folder)).certs)
        }
    }
}

/// The certificates of a PEM file, without whatever else it holds.
pub fn certificates_in(file: &Path) -> String {
    to_pem(load_certs_from_paths(Some(file), None).certs)
}

pub(crate) fn to_pem(certificates: impl IntoIterator<Item = CertificateDer<'static>>) -> String {
    let encode =
        |certificate: CertificateDer| pem::encode(&pem::Pem::new("CERTIFICATE", certificate.to_vec()));
    certificates.into_iter().map(encode).collect()
}
