"""`gatecap adapt`: the builder on a text, names or captioned photos, added to a bundle."""
