"""What a result claims for itself."""

import numpy as np
from PIL import Image

from tests.support.films import chest, film
from tests.support.reports import text_of


def test_a_small_film_is_not_given_the_sensitivity_of_sharp_ones(make_site):
    site = make_site()
    site.process(film(), film(np.asarray(Image.fromarray(chest()).resize((200, 200), Image.Resampling.BOX))))
    sharp, _, small, _ = map(text_of, site.delivered())
    assert ("Sensitivity in testing" in sharp, "sensitivity unknown" in sharp) == (True, False)
    assert ("Sensitivity in testing" in small, "sensitivity unknown" in small) == (False, True)
