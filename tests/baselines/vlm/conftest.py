import certifi
import pytest
from support import Corpus, quick_build


@pytest.fixture(scope="session")
def one_certificate(tmp_path_factory):
    first, end, _ = certifi.contents().partition("-----END CERTIFICATE-----\n")
    path = tmp_path_factory.mktemp("certificates") / "one.pem"
    path.write_text(first + end, encoding="utf-8")
    return path


@pytest.fixture(autouse=True)
def small_trust_store(one_certificate, monkeypatch):
    """Google's SDK parses every trusted certificate three times for each client, and these tests use no TLS."""
    monkeypatch.setenv("SSL_CERT_FILE", str(one_certificate))


@pytest.fixture(scope="session")
def bench(tmp_path_factory):
    """The usual 26 items, on screens of 32x64, which are much quicker to send."""
    folder = tmp_path_factory.mktemp("26")
    return quick_build(Corpus(folder / "episodes").fill().write(), out=folder / "bench", recipe="paper-native")


@pytest.fixture(scope="session")
def paper_sized_bench(tmp_path_factory):
    folder = tmp_path_factory.mktemp("966")
    episodes = Corpus(folder / "episodes").fill(222, 200).write()
    return quick_build(episodes, out=folder / "bench", recipe="paper-native", pairs=222, train=False)
