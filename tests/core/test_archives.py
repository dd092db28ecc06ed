import zipfile

import pytest

from memorist.core.archives import open_archive, validate_members
from memorist.core.errors import InvalidInput, TooLarge


def build_member(file_size=1, compress_type=zipfile.ZIP_DEFLATED, flag_bits=0):
    member = zipfile.ZipInfo("data.json")
    member.file_size, member.compress_type, member.flag_bits = file_size, compress_type, flag_bits
    return member


@pytest.mark.parametrize(
    ("compressed_bytes", "limit"), [(1, 50 * 10**6), (10**6, 500 * 10**6), (10**8, 10**9)]
)
def test_the_total_unpacked_size_is_limited(compressed_bytes, limit):
    validate_members([build_member(limit)], compressed_bytes, 10**9)
    with pytest.raises(TooLarge, match=f"the limit is {limit:,}"):
        validate_members([build_member(limit), build_member(1)], compressed_bytes, 10**9)


@pytest.mark.parametrize("options", [{"compress_type": zipfile.ZIP_BZIP2}, {"flag_bits": 1}])
def test_encrypted_and_unbounded_members_are_rejected(options):
    with pytest.raises(InvalidInput, match="password or an unsupported compression"):
        validate_members([build_member(**options)], 1, 10**9)


def test_corruption_found_while_reading_is_an_input_error(tmp_path):
    path = tmp_path / "export.zip"
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("data.json", "original")
    path.write_bytes(path.read_bytes().replace(b"original", b"modified"))
    with pytest.raises(InvalidInput, match="damaged"), open_archive(path) as archive:
        archive.read("data.json")
