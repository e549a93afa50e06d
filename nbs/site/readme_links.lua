-- The README lies one folder above the notebooks that it links to.
function Link(link)
  if quarto.doc.is_format("gfm") and link.target:match("%.ipynb") then
    link.target = "nbs/" .. link.target
  end
  return link
end

-- Code hosts know `alt`, and not Quarto's `fig-alt`.
function Image(image)
  if quarto.doc.is_format("gfm") then
    image.attributes.alt, image.attributes["fig-alt"] = image.attributes["fig-alt"], nil
  end
  return image
end
