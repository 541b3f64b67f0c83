"""One recipe per paper."""

from wardwatch.training.pipeline.study import Recipe
from wardwatch.training.recipes.blood5 import Blood5
from wardwatch.training.recipes.cart import CartRecipe
from wardwatch.training.recipes.dnn import DnnRecipe
from wardwatch.training.recipes.gnam import GnamRecipe
from wardwatch.training.recipes.lnlca import Lnlca

RECIPES: dict[str, type[Recipe]] = {
    recipe.name: recipe for recipe in (Lnlca, CartRecipe, GnamRecipe, DnnRecipe, Blood5)
}
