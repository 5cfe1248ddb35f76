# %% [markdown]
# # A photograph in a few colors
#
# Each of 273,280 pixels is a row of red, green and blue. The photograph ships with scikit-learn;
# it is by Flickr user danielbuechele, under the CC BY 2.0 license.

# %%
import matplotlib.pyplot as plt
from sklearn.datasets import load_sample_image

from clustering import KMeans

photo = load_sample_image("china.jpg") / 255
pixels = photo.reshape(-1, 3)

_, axes = plt.subplots(1, 3, figsize=(10, 2.6), layout="constrained")
for ax, k in zip(axes, (4, 16, 64), strict=True):
    model = KMeans(k, random_state=0).fit(pixels)
    ax.imshow(model.cluster_centers_[model.labels_].reshape(photo.shape))
    ax.set_title(f"{k} colors")
    ax.axis("off")
plt.show()
