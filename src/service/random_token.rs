//! Generates secrets and unguessable ids.

/// Returns 128 random bits in hexadecimal.
pub fn generate_random_token() -> String {
    hex::encode(rand::random::<[u8; 16]>())
}
