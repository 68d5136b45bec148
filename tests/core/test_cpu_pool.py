from gatecap.runtime import cpu_pool


def test_a_photo_gets_every_core_only_away_from_a_crowd(monkeypatch):
    given = []

    class Session:
        def __init__(self, _, threads):
            self.threads = threads

        def run(self, meanwhile):
            given.append(self.threads)
            if meanwhile:
                cores.run(None)

    monkeypatch.setattr(cpu_pool, "Session", Session)
    cores = cpu_pool.SharedCores("encoder.onnx", threads=2)
    for another_comes in (False, True, False, False):
        cores.run(another_comes)
    assert given == [2, 2, 1, 1, 2]
