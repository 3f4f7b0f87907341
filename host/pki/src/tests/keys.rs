use rcgen::{KeyPair, PublicKeyData};

use crate::{KeyError, PublicKey};

#[test]
fn refuses_an_rsa_key_whose_parameters_are_not_null() {
    let honest = KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256).unwrap().subject_public_key_info();
    assert!(PublicKey::from_der(&honest).is_ok());
    assert_eq!(honest[17..19], [0x05, 0]);
    for tag in (0..=u8::MAX).filter(|&tag| tag != 0x05) {
        let mut spki = honest.clone();
        spki[17] = tag;
        assert!(matches!(PublicKey::from_der(&spki), Err(KeyError::MalformedPublic)), "{tag:#x}");
    }
}
