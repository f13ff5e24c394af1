//! The certificate authority that sandboxes trust, and the certificates that it issues for intercepted hosts.

use std::fs::{self, File};
use std::io;
use std::num::NonZeroUsize;
use std::path::Path;
use std::sync::Arc;

use ic_base::files;
use lru::LruCache;
use parking_lot::Mutex;
use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer,
    KeyPair, KeyUsagePurpose,
};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::{RootCertStore, ServerConfig};
use time::{Duration, OffsetDateTime};
use x509_parser::extensions::ParsedExtension;

use crate::roots::to_pem;
use crate::tls::provider;
use crate::{BodyError as AnyError, Target};

/// This file holds the certificate and its key together, so that one rename replaces both.
const OWN_FILE: &str = "gateway-ca.pem";
const IRONCURTAIN_FILES: [&str; 2] = ["ca-cert.pem", "ca-key.pem"];
const CA_LIFE: Duration = Duration::days(3650);
/// A CA with less life left is replaced at the start, so that it does not expire under a session.
const MIN_CA_LIFE_LEFT: Duration = Duration::days(90);
const LEAF_LIFE: Duration = Duration::days(30);
const LEAF_REUSE: Duration = Duration::days(1);
const CLOCK_SKEW: Duration = Duration::days(1);
const MAX_LEAVES: NonZeroUsize = NonZeroUsize::new(256).unwrap();

pub struct Authority {
    certificate: CertificateDer<'static>,
    issuer: Issuer<'static, KeyPair>,
    leaves: Mutex<LruCache<String, (OffsetDateTime, Arc<ServerConfig>)>>,
}

impl Authority {
    /// Loads the CA in `folder`, or makes one. IronCurtain's is used if strict clients would accept it.
    pub fn open(folder: &Path) -> io::Result<Self> {
        files::create_private_folder(folder)?;
        // Two gateways that start together must not each make their own.
        let lock = File::open(folder)?;
        lock.lock()?;
        let load = |[certificate, key]: [&str; 2]| {
            Self::from_pem(&fs::read(folder.join(certificate))?, &fs::read(folder.join(key))?)
        };
        load(IRONCURTAIN_FILES).or_else(|_| load([OWN_FILE; 2])).or_else(|_| {
            let pem = generate().map_err(io::Error::other)?;
            files::replace(&folder.join(OWN_FILE), pem, files::PRIVATE)?;
            load([OWN_FILE; 2]).map_err(io::Error::other)
        })
    }

    /// The CA's certificate, without its key.
    pub fn certificate_pem(&self) -> String {
        to_pem([self.certificate.clone()])
    }

    fn from_pem(certificate: &[u8], key: &[u8]) -> Result<Self, AnyError> {
        let certificate = CertificateDer::from_pem_slice(certificate)?;
        if !passes_strict_checks(&certificate) {
            return Err("strict clients would refuse the CA's certificate".into());
        }
        let key = match PrivateKeyDer::from_pem_slice(key)? {
            PrivateKeyDer::Pkcs1(rsa) => KeyPair::try_from(wrap_rsa(rsa.secret_pkcs1_der()))?,
            key => KeyPair::try_from(&key)?,
        };
        let issuer = Issuer::from_ca_cert_der(&certificate, key)?;
        let authority = Self { certificate, issuer, leaves: Mutex::new(LruCache::new(MAX_LEAVES)) };
        authority.try_out()?;
        Ok(authority)
    }

    /// Verifies a trial certificate, which shows that the key belongs to the CA.
    fn try_out(&self) -> Result<(), AnyError> {
        const NAME: &str = "trial.invalid";
        let mut roots = RootCertStore::empty();
        roots.add(self.certificate.clone())?;
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), provider()).build()?;
        verifier.verify_server_cert(
            &self.issue(NAME)?.0,
            &[],
            &ServerName::try_from(NAME)?,
            &[],
            UnixTime::now(),
        )?;
        Ok(())
    }

    pub(crate) fn server_config(&self, target: &Target) -> Result<Arc<ServerConfig>, AnyError> {
        let (host, now) = (target.host(), OffsetDateTime::now_utc());
        if let Some((made, config)) = self.leaves.lock().get(&host)
            && now - *made < LEAF_REUSE
        {
            return Ok(config.clone());
        }
        let (certificate, key) = self.issue(&host)?;
        let mut config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(vec![certificate], key)?;
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        let config = Arc::new(config);
        self.leaves.lock().put(host, (now, config.clone()));
        Ok(config)
    }

    fn issue(&self, host: &str) -> Result<(CertificateDer<'static>, PrivateKeyDer<'static>), rcgen::Error> {
        let mut params = params("ic-gateway", LEAF_LIFE, CertificateParams::new([host.to_owned()])?);
        params.is_ca = IsCa::ExplicitNoCa;
        params.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        params.use_authority_key_identifier_extension = true;
        let key = KeyPair::generate()?;
        Ok((params.signed_by(&key, &self.issuer)?.into(), PrivateKeyDer::Pkcs8(key.serialize_der().into())))
    }
}

/// IronCurtain writes its key as PKCS #1, and rcgen takes only PKCS #8 (RFC 5208, 5).
fn wrap_rsa(pkcs1: &[u8]) -> Vec<u8> {
    const RSA_ENCRYPTION: [u64; 7] = [1, 2, 840, 113549, 1, 1, 1];
    yasna::construct_der(|writer| {
        writer.write_sequence(|info| {
            info.next().write_u8(0);
            info.next().write_sequence(|algorithm| {
                algorithm.next().write_oid(&yasna::models::ObjectIdentifier::from_slice(&RSA_ENCRYPTION));
                algorithm.next().write_null();
            });
            info.next().write_bytes(pkcs1);
        });
    })
}

fn generate() -> Result<String, rcgen::Error> {
    // Clients look a root up by its name. A random name lets the CAs of two gateway homes share one bundle.
    let name = format!("ic-gateway CA {:08x}", rand::random::<u32>());
    let mut params = params(&name, CA_LIFE, CertificateParams::default());
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
    let key = KeyPair::generate()?;
    Ok(params.self_signed(&key)?.pem() + &key.serialize_pem())
}

fn params(name: &str, life: Duration, mut params: CertificateParams) -> CertificateParams {
    let now = OffsetDateTime::now_utc();
    (params.not_before, params.not_after) = (now - CLOCK_SKEW, now + life);
    params.distinguished_name = DistinguishedName::new();
    params.distinguished_name.push(DnType::CommonName, name);
    params
}

/// Whether a root passes OpenSSL's strict mode, which Python uses by default from 3.13.
fn passes_strict_checks(certificate: &[u8]) -> bool {
    let Ok((_, certificate)) = x509_parser::parse_x509_certificate(certificate) else { return false };
    let mut extensions = certificate.extensions().iter().map(|extension| extension.parsed_extension());
    certificate.basic_constraints().is_ok_and(|own| own.is_some_and(|own| own.critical && own.value.ca))
        && certificate.key_usage().is_ok_and(|own| own.is_some_and(|own| own.value.key_cert_sign()))
        && extensions.any(|extension| matches!(extension, ParsedExtension::SubjectKeyIdentifier(_)))
        && certificate.validity().time_to_expiration().is_some_and(|left| left > MIN_CA_LIFE_LEFT)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn authority() -> Authority {
        Authority::open(tempfile::tempdir().unwrap().path()).unwrap()
    }

    #[test]
    fn how_many_certificates_are_kept_and_for_how_long() {
        let authority = authority();
        let config = |host: &str| authority.server_config(&Target::new(host, 443).unwrap()).unwrap();
        for (hosts, is_kept) in [(256, true), (257, false)] {
            let first = config("first.test");
            (1..hosts).for_each(|number| drop(config(&format!("h{number}.test"))));
            assert_eq!(Arc::ptr_eq(&first, &config("first.test")), is_kept);
        }
        for (minutes, is_kept) in [(24 * 60 - 10, true), (24 * 60, false)] {
            let (first, made) =
                (config("first.test"), OffsetDateTime::now_utc() - Duration::minutes(minutes));
            authority.leaves.lock().get_mut("first.test").unwrap().0 = made;
            assert_eq!(Arc::ptr_eq(&first, &config("first.test")), is_kept);
        }
    }

    #[test]
    fn the_lives_of_certificates() {
        let authority = authority();
        for (certificate, days) in
            [(&authority.certificate, 3650), (&authority.issue("a.test").unwrap().0, 30)]
        {
            let validity = x509_parser::parse_x509_certificate(certificate).unwrap().1.validity().clone();
            assert_eq!(
                (validity.not_after - validity.not_before).unwrap(),
                CLOCK_SKEW + Duration::days(days)
            );
        }
    }

    #[test]
    fn a_ca_is_replaced_near_its_end() {
        for (margin, is_kept) in [(Duration::minutes(10), true), (Duration::ZERO, false)] {
            let (folder, key) = (tempfile::tempdir().unwrap(), KeyPair::generate().unwrap());
            let mut params = params("old", Duration::days(90) + margin, CertificateParams::default());
            params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
            params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
            let old = params.self_signed(&key).unwrap();
            fs::write(folder.path().join(OWN_FILE), old.pem() + &key.serialize_pem()).unwrap();
            assert_eq!(Authority::open(folder.path()).unwrap().certificate == *old.der(), is_kept);
        }
    }
}
