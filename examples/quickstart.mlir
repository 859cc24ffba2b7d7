// Finds the edges in each colour of a photograph.

func.func @main(%photo: tensor<512x512x3xui8> {wf.name = "photo"})
    -> (tensor<320x320x3xui8> {wf.name = "edges"}) {
  %chw = wf.transpose %photo [2, 0, 1]
      : (tensor<512x512x3xui8>) -> tensor<3x512x512xui8>
  %floats = wf.cast %chw : (tensor<3x512x512xui8>) -> tensor<3x512x512xf32>

  // The colours become a batch, so that one filter serves all three.
  %planes = wf.reshape %floats
      : (tensor<3x512x512xf32>) -> tensor<3x1x512x512xf32>
  %resized = wf.resample %planes <axes = [2, 3], sizes = [642, 642], mode = linear>
      : (tensor<3x1x512x512xf32>) -> tensor<3x1x642x642xf32>

  %sobel = wf.constant dense<[
    [[[-1.0, 0.0, 1.0], [-2.0, 0.0, 2.0], [-1.0, 0.0, 1.0]]],
    [[[1.0, 0.0, -1.0], [2.0, 0.0, -2.0], [1.0, 0.0, -1.0]]],
    [[[-1.0, -2.0, -1.0], [0.0, 0.0, 0.0], [1.0, 2.0, 1.0]]],
    [[[1.0, 2.0, 1.0], [0.0, 0.0, 0.0], [-1.0, -2.0, -1.0]]]
  ]> : tensor<4x1x3x3xf32>
  %slopes = wf.conv %resized, %sobel <axes = [2, 3], size = [3, 3]>
      {layout = "nchw", filter_layout = "oihw"}
      : (tensor<3x1x642x642xf32>, tensor<4x1x3x3xf32>) -> tensor<3x4x640x640xf32>

  // One window spans the four directions and 2x2 pixels.
  %steepest = wf.pool max %slopes
      <axes = [1, 2, 3], size = [4, 2, 2], strides = [1, 2, 2]>
      : (tensor<3x4x640x640xf32>) -> tensor<3x1x320x320xf32>

  %bytes = wf.cast %steepest
      : (tensor<3x1x320x320xf32>) -> tensor<3x1x320x320xui8>
  %colours = wf.reshape %bytes
      : (tensor<3x1x320x320xui8>) -> tensor<3x320x320xui8>
  %edges = wf.transpose %colours [1, 2, 0]
      : (tensor<3x320x320xui8>) -> tensor<320x320x3xui8>
  return %edges : tensor<320x320x3xui8>
}
