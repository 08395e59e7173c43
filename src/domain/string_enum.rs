//! Enums whose variants have one string representation in JSON, queries and the database.

use std::str::FromStr;
use strum::{VariantArray, VariantNames};

/// Declares an enum that is serialized by name and parsed case-insensitively. It passes each name
/// to both serde and strum, so that the two cannot differ.
// With a `literal` fragment, utoipa would ignore the name and document the variant's identifier.
macro_rules! string_enum {
    ($(#[$meta:meta])* $visibility:vis enum $type:ident {
        $($(#[$variant_meta:meta])* $variant:ident = $name:tt),* $(,)?
    }) => {
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(serde::Serialize, utoipa::ToSchema)]
        #[derive(strum::EnumString, strum::IntoStaticStr, strum::VariantArray, strum::VariantNames)]
        #[strum(ascii_case_insensitive)]
        $(#[$meta])*
        $visibility enum $type {
            $($(#[$variant_meta])* #[serde(rename = $name)] #[strum(serialize = $name)] $variant),*
        }

        impl<'de> serde::Deserialize<'de> for $type {
            fn deserialize<D: serde::Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
                let name = String::deserialize(input)?;
                name.parse().map_err(|_| serde::de::Error::unknown_variant(&name, &[$($name),*]))
            }
        }
    };
}
pub(crate) use string_enum;

/// The strum traits of a `string_enum!`, whose two `VARIANTS` constants are otherwise ambiguous.
pub trait StringEnum: Copy + FromStr + Into<&'static str> + VariantArray + VariantNames {
    const ALL: &'static [Self] = <Self as VariantArray>::VARIANTS;
    const NAMES: &'static [&'static str] = <Self as VariantNames>::VARIANTS;

    fn as_str(self) -> &'static str {
        self.into()
    }

    fn parse(name: &str) -> Option<Self> {
        name.parse().ok()
    }
}

impl<T: Copy + FromStr + Into<&'static str> + VariantArray + VariantNames> StringEnum for T {}
