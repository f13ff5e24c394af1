use std::fs::{self, File};
use std::io::ErrorKind;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::time::Duration;

use ic_base::files;

#[test]
fn a_link_is_replaced_and_not_read_as_a_plain_file() {
    let folder = tempfile::tempdir().unwrap();
    let (target, link) = (folder.path().join("target"), folder.path().join("link"));
    files::create_if_absent(&target, "first").unwrap();
    files::create_if_absent(&target, "second").unwrap();
    symlink(&target, &link).unwrap();
    assert_eq!(files::read_start(&link, 3).unwrap(), b"fir");
    assert_eq!(files::read_plain(&link, 100).unwrap_err().kind(), ErrorKind::InvalidData);

    files::replace(&link, "new", 0o640).unwrap();
    assert_eq!(fs::read(&target).unwrap(), b"first");
    assert_eq!(link.metadata().unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(files::read_plain(&link, 3).unwrap(), b"new");
    assert_eq!(files::read_plain(&link, 2).unwrap_err().kind(), ErrorKind::InvalidData);
}

#[tokio::test]
async fn a_locked_folder_is_neither_taken_nor_removed_until_it_is_released() {
    let parent = tempfile::tempdir().unwrap();
    let folder = parent.path().join("held");
    files::create_private_folder(&folder).unwrap();
    let held = files::try_lock(&folder).unwrap();
    let (other, wait) = (File::open(&folder).unwrap(), Duration::from_millis(5));
    assert_eq!(files::lock_blocking(&other, wait).unwrap_err().kind(), ErrorKind::TimedOut);
    assert_eq!(files::lock(&other, wait).await.unwrap_err().kind(), ErrorKind::TimedOut);
    files::remove_unlocked_folders(parent.path(), |_| true);
    assert!(folder.exists());

    drop(held);
    files::lock(&other, wait).await.unwrap();
    drop(other);
    files::remove_unlocked_folders(parent.path(), |_| true);
    assert!(!folder.exists());
}
