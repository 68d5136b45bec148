from gatecap_trainer.data.photos import list_photos


def test_training_takes_what_a_job_takes_in_the_order_of_earlier_releases(tmp_path):
    for name in ("a.jpg", "b.PNG", "c/d.jpg", "c/e.webp", "@eaDir/a.jpg", ".Trash/f.jpg", "g.txt"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    assert list_photos(tmp_path) == ["a.jpg", "c/d.jpg", "c/e.webp", "b.PNG"]
    assert list_photos(tmp_path, 1) == ["a.jpg", "c/e.webp", "b.PNG", "c/d.jpg"]
