/// Declares an options struct, so that each setting's name, docs and default stand once.
///
/// The struct gets `Default` and a by-value setter per field. If the calling crate has its `serde`
/// feature on, it also reads camelCase keys, fills in defaults and refuses unknown keys.
///
/// ```
/// layer_core::options! {
///     /// Settings of a greeter.
///     pub struct GreeterOptions {
///         /// What to say.
///         pub greeting: String = "hello",
///         /// How often to say it.
///         pub repeat: usize = 1,
///     }
/// }
///
/// let options = GreeterOptions::default().repeat(3);
/// assert_eq!((options.greeting.as_str(), options.repeat), ("hello", 3));
/// ```
#[macro_export]
macro_rules! options {
    (
        $(#[doc = $doc:literal])*
        pub struct $name:ident {
            $(
                $(#[doc = $field_doc:literal])*
                $(#[serde($($serde:tt)*)])?
                pub $field:ident: $ty:ident $(<$arg:ident>)? = $default:expr,
            )*
        }
    ) => {
        $(#[doc = $doc])*
        #[derive(Clone, Debug, PartialEq)]
        #[cfg_attr(
            feature = "serde",
            derive(::serde::Serialize, ::serde::Deserialize),
            serde(default, deny_unknown_fields, rename_all = "camelCase")
        )]
        #[non_exhaustive]
        pub struct $name {
            $(
                $(#[doc = $field_doc])*
                #[doc = concat!("\n\nDefault: `", stringify!($default), "`.")]
                $(#[cfg_attr(feature = "serde", serde($($serde)*))])?
                pub $field: $ty $(<$arg>)?,
            )*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: $crate::options!(@default $ty $default),)* }
            }
        }

        impl $name {
            $($crate::options!(@setter [$($field_doc)*] $field $ty $($arg)?);)*
        }
    };

    (@default String $default:expr) => { String::from($default) };
    (@default $ty:ident $default:expr) => { $default };

    (@setter $docs:tt $field:ident String) => {
        $crate::options!(@fn $docs $field: impl Into<String> => $field.into());
    };
    (@setter $docs:tt $field:ident Vec $item:ident) => {
        $crate::options!(@fn $docs $field: impl IntoIterator<Item = impl Into<$item>>
            => $field.into_iter().map(Into::into).collect());
    };
    (@setter $docs:tt $field:ident Option String) => {
        $crate::options!(@fn $docs $field: impl Into<String> => Some($field.into()));
    };
    (@setter $docs:tt $field:ident Option Secret) => {
        $crate::options!(@fn $docs $field: impl Into<String> => Some($crate::Secret::new($field.into())));
    };
    (@setter $docs:tt $field:ident Option PathBuf) => {
        $crate::options!(@fn $docs $field: impl Into<::std::path::PathBuf> => Some($field.into()));
    };
    (@setter $docs:tt $field:ident Option $some:ident) => {
        $crate::options!(@fn $docs $field: impl Into<Option<$some>> => $field.into());
    };
    (@setter $docs:tt $field:ident $ty:ident) => {
        $crate::options!(@fn $docs $field: $ty => $field);
    };

    (@fn [$($doc:literal)*] $field:ident: $given:ty => $value:expr) => {
        $(#[doc = $doc])*
        #[must_use]
        pub fn $field(mut self, $field: $given) -> Self {
            self.$field = $value;
            self
        }
    };
}
