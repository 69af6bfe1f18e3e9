//! A result in the forms that CI systems show.
