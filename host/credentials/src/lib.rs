//! Credentials that the host presents to clouds.
