<!DOCTYPE qgis PUBLIC 'http://mrcc.com/qgis.dtd' 'SYSTEM'>
<!-- From low (0) to high (1), for what is not height: confidence and parallax. -->
<qgis version="3.40.0" styleCategories="Symbology">
  <pipe>
    <rasterrenderer type="singlebandpseudocolor" band="1" opacity="1" classificationMin="0" classificationMax="1">
      <rastershader>
        <colorrampshader colorRampType="INTERPOLATED" minimumValue="0" maximumValue="1" labelPrecision="1">
          <item value="0" color="#440154" alpha="255"/>
          <item value="0.25" color="#3b528b" alpha="255"/>
          <item value="0.5" color="#21918c" alpha="255"/>
          <item value="0.75" color="#5ec962" alpha="255"/>
          <item value="1" color="#fde725" alpha="255"/>
        </colorrampshader>
      </rastershader>
    </rasterrenderer>
  </pipe>
</qgis>
